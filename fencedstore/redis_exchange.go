package fencedstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/reply"
)

// errMisread leaves the reply out, since it may hold a checkpoint.
var errMisread = errors.New("unexpected reply from Redis: a value is missing or has the wrong type")

// exchange is one call of a Redis method, over however many requests it takes.
// It remembers whether any of them may have been applied, which is what S5 needs.
type exchange struct {
	store  *Redis
	name   string
	writes bool
	key    string // of a write or delete

	inDoubt     bool  // a request went unanswered, and may have run
	unconfirmed error // too few replicas have what the last reply reported
}

// send runs an operation of lua/store that carries size bytes, and gives read its
// reply. Every operation can safely run twice, so one that goes unanswered is
// sent once more.
func (x *exchange) send(ctx context.Context, script *batch.Script, size int, args []any, read func(*reply.Reader)) error {
	keys := x.store.keysOf(x.name)
	var shared []string
	if x.writes {
		shared = x.store.shared
	}
	for {
		r := x.do(ctx, &batch.Op{
			Script: script, Shared: shared, Keys: keys, Args: args, Size: size, Fetches: script != putScript, Confirm: x.writes,
		})
		if r.Err == nil {
			values := reply.Read(r.Reply)
			if read(&values); values.Err() != nil {
				x.inDoubt = true
				return x.failure(errMisread)
			}
			x.unconfirmed, x.inDoubt = r.Unconfirmed, x.inDoubt || r.MaybeApplied
			return nil
		}

		resent := x.inDoubt
		x.inDoubt = x.inDoubt || r.MaybeApplied || scriptSaid(r.Err, "PARTLY")
		switch {
		case ctx.Err() != nil && errors.Is(r.Err, ctx.Err()):
			return x.failure(ended(ctx))
		case scriptSaid(r.Err, "WRONGTYPE"):
			return x.failure(fmt.Errorf("the key %q or %q holds something else: %w", keys[0], keys[1], r.Err))
		case errors.Is(r.Err, batch.ErrTooLarge):
			return x.failure(fmt.Errorf("%w: %w", ErrTooLarge, r.Err))
		case !batch.Transient(r.Err):
			return x.failure(r.Err)
		case resent || !r.MaybeApplied:
			return x.failure(contract.Unavailable(r.Err))
		}
	}
}

// do runs an operation, unless it is an Update's and its lease's own calls carry it.
func (x *exchange) do(ctx context.Context, op *batch.Op) (r batch.Result) {
	carried := false
	switch job := joint.JobOf(ctx, joint.Open(x.store)); {
	case job != nil && op.Script == fenceScript:
		r, carried = job.TakeOpened()
	case job != nil && op.Script == putScript && job.Carrier != nil:
		r, carried = job.Carrier.Save(ctx, op)
	}
	if !carried {
		r = x.store.batcher.Do(ctx, op)
	}
	return r
}

// confirmed is the error for a write that too few replicas have.
func (x *exchange) confirmed() error {
	if x.unconfirmed == nil {
		return nil
	}
	err := x.unconfirmed
	if batch.Transient(err) {
		err = contract.Unavailable(err)
	}
	return &UnknownOutcomeError{Key: x.key, Err: err}
}

// failure is the error for a call that ends without Redis's verdict. Even one
// that says "not run" speaks for the last request alone.
func (x *exchange) failure(err error) error {
	if x.writes && x.inDoubt {
		return &UnknownOutcomeError{Key: x.key, Err: err}
	}
	return err
}

func scriptSaid(err error, word string) bool {
	var raised batch.ScriptError
	return errors.As(err, &raised) && strings.Contains(string(raised), word)
}
