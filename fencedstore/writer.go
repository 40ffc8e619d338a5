package fencedstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/nilcheck"
)

// Writer saves one name's checkpoints for one holder. It supplies the name,
// token, version and idempotency key of each write, starts none once the holder
// has ended, and ends the holder when the store refuses it.
//
// It is safe for concurrent use: writes take turns. It needs no closing.
type Writer struct {
	store  Store
	holder Holder
	name   string
	token  int64

	// turn holds a value while a write is under way. It is a channel so that a
	// caller can stop waiting for it. It guards the two fields below.
	turn      chan struct{}
	unsettled *request // the write whose outcome is unknown, if any
	refused   error    // the refusal that ended this Writer, if any

	mu   sync.Mutex
	last Checkpoint
}

// request is a save or a delete.
type request struct {
	Write
	op    string
	owned bool // Data is a copy of the caller's
}

// own replaces the caller's Data with a copy, once. That waits until the store
// needs one or has answered, so a burst of large saves is copied at the store's pace.
func (r *request) own() {
	if !r.owned {
		r.Data, r.owned = bytes.Clone(r.Data), true
	}
}

// OpenOption changes what [Open] does.
type OpenOption func(*openOptions)

type openOptions struct{ name string }

// WithName opens the checkpoint called name, in place of the holder's own, so
// that one lease can guard several. Tokens of different leases cannot be
// compared, so a checkpoint must always be guarded by the same lease name.
func WithName(name string) OpenOption {
	return func(o *openOptions) { o.name = name }
}

// Open raises the fence to h's token and reads the last checkpoint, in one step.
// From then on no earlier holder can write. If h has been overtaken, Open calls
// its Lose and returns a [*FencedError]. It retries a transient error as
// [Writer.Save] does.
//
// Holders of one name would fence each other, so a shared lease is [ErrInvalid].
// So is one of several permits, unless [WithName] gives it its slot's checkpoint.
func Open(ctx context.Context, s Store, h Holder, opts ...OpenOption) (*Writer, error) {
	if nilcheck.IsNil(s) || nilcheck.IsNil(h) {
		return nil, fmt.Errorf("fencedstore: open: %w", contract.Invalid("the store and the holder must not be nil"))
	}
	o := openOptions{name: h.Name()}
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if err := contract.CheckHolder(h, o.name); err != nil {
		return nil, contract.Wrap(contract.OpFence, o.name, err)
	}
	w := &Writer{store: s, holder: h, name: o.name, token: h.Token(), turn: make(chan struct{}, 1)}
	if err := w.mayStart(ctx); err != nil {
		return nil, contract.Wrap(contract.OpFence, w.name, err)
	}
	inDoubt := false
	err := w.retry(ctx, func(ctx context.Context) (err error) {
		w.last, err = s.Fence(ctx, w.name, w.token)
		inDoubt = inDoubt || errors.Is(err, ErrUnknownOutcome)
		return err
	})
	switch {
	case err == nil:
		return w, nil
	case endsHolder(err):
		h.Lose(err)
	case inDoubt && !errors.Is(err, ErrUnknownOutcome):
		// The last try raised nothing, but an earlier one may have.
		err = &UnknownOutcomeError{Err: err}
	}
	return nil, err
}

// Last returns the checkpoint that Open read, or that the last successful Save
// or Delete left, without asking the store. Its Data is a copy. After a Save,
// its SavedAt is by this machine's clock.
func (w *Writer) Last() Checkpoint {
	w.mu.Lock()
	last := w.last
	w.mu.Unlock()
	last.Data = bytes.Clone(last.Data)
	return last
}

// Save writes the next checkpoint and returns its version. It does not keep
// data.
//
// It retries a transient error with the same key, for up to 30 seconds, while ctx
// and the holder last. If it gives up with [ErrUnknownOutcome], the next Save or
// Delete first repeats this write, to settle it. If the store refuses it with
// [ErrFenced] or [ErrConflict], the holder has ended by the time it returns.
func (w *Writer) Save(ctx context.Context, data []byte) (version int64, err error) {
	return w.write(ctx, contract.OpSave, data)
}

// Delete removes the checkpoint and its history, and keeps the fence. It fails
// and retries as Save does, and the Writer can save again after it.
func (w *Writer) Delete(ctx context.Context) error {
	_, err := w.write(ctx, contract.OpDelete, nil)
	return err
}

func (w *Writer) write(ctx context.Context, op string, data []byte) (int64, error) {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return 0, contract.Wrap(op, w.name, errors.Join(ended(ctx), w.holder.Err()))
	}
	if w.unsettled != nil {
		if err := w.mayStart(ctx); err != nil {
			return 0, contract.Wrap(op, w.name, err)
		}
		if _, err := w.send(ctx, w.unsettled); w.unsettled != nil || w.refused != nil {
			return 0, contract.Wrap(op, w.name, fmt.Errorf("not started, since the write before it must be settled first: %w", err))
		}
	}
	req := &request{op: op, Write: Write{Name: w.name, Token: w.token, Expect: w.last.Version, Key: contract.NewWriterKey(w.last.Version), Data: data}}
	// This check is the last thing before the store is called.
	if err := w.mayStart(ctx); err != nil {
		return 0, contract.Wrap(op, w.name, err)
	}
	return w.send(ctx, req)
}

// mayStart says why no request may be sent now.
func (w *Writer) mayStart(ctx context.Context) error {
	if err := w.holder.Err(); err != nil {
		return fmt.Errorf("the holder has ended: %w", err)
	}
	if w.refused != nil {
		return fmt.Errorf("an earlier write was refused: %w", w.refused)
	}
	return ended(ctx)
}

// send takes req to an outcome and records it. The caller has the turn.
func (w *Writer) send(ctx context.Context, req *request) (version int64, err error) {
	err = w.retry(ctx, func(ctx context.Context) (err error) {
		version, err = w.sendOnce(ctx, req)
		switch {
		case err == nil || contract.Settles(err, req.Expect):
			w.unsettled = nil
		case errors.Is(err, ErrUnknownOutcome):
			req.own()
			w.unsettled = req
		}
		return err
	})
	if w.unsettled != nil && errors.Is(err, ErrTooLarge) {
		version, err = w.settleByReading(ctx, req, err)
	}
	switch {
	case err == nil:
		req.own()
		w.record(req, version)
		return version, nil
	case endsHolder(err):
		w.refused = err
		w.holder.Lose(err)
		if w.unsettled != nil { // its text only, since an unknown outcome is never a refusal
			err = &UnknownOutcomeError{Key: req.Key, Err: errors.New(err.Error())}
		}
	case w.unsettled != nil && !errors.Is(err, ErrUnknownOutcome):
		// The last try wrote nothing, but an earlier one may have.
		err = &UnknownOutcomeError{Key: req.Key, Err: err}
	}
	return 0, err
}

// settleByReading settles a write that is in doubt and cannot be repeated, since
// the store now refuses its size. It refuses a late copy too, so what is there stays.
func (w *Writer) settleByReading(ctx context.Context, req *request, refusal error) (int64, error) {
	found, err := w.store.Get(ctx, w.name)
	switch {
	case err != nil && !errors.Is(err, ErrNotFound):
	case found.Version == req.Expect+1 && found.Token == w.token && bytes.Equal(found.Data, req.Data):
		w.unsettled = nil
		return found.Version, nil
	default: // if another has written, the next write finds out
		w.unsettled = nil
	}
	if !errors.Is(refusal, ErrUnknownOutcome) {
		refusal = &UnknownOutcomeError{Key: req.Key, Err: refusal}
	}
	return 0, refusal
}

func (w *Writer) sendOnce(ctx context.Context, req *request) (version int64, err error) {
	if onRedis, ok := w.store.(*Redis); ok { // which so shares its copy of the data
		return onRedis.write(ctx, req)
	}
	ctx = joint.For(ctx, w.holder)
	if req.op == contract.OpDelete {
		version, err = w.store.Delete(ctx, req.Write)
	} else {
		version, err = w.store.Put(ctx, req.Write)
	}
	if c, ok := errors.AsType[*ConflictError](err); ok && c.Current < c.Expect && !errors.Is(err, ErrDataLost) {
		err = fmt.Errorf("%w: %w", ErrDataLost, err) // of a store that does not say so itself
	}
	return version, err
}

func (w *Writer) record(req *request, version int64) {
	last := Checkpoint{Name: w.name, Version: version, Fence: w.token}
	if req.op == contract.OpSave {
		last.Exists, last.Token, last.Data, last.SavedAt = true, w.token, req.Data, time.Now()
	}
	w.mu.Lock()
	w.last = last
	w.mu.Unlock()
}

// endsHolder reports whether err shows that someone else writes under the name.
func endsHolder(err error) bool {
	return !errors.Is(err, ErrUnknownOutcome) && (errors.Is(err, ErrFenced) || errors.Is(err, ErrConflict))
}
