package fencedstore

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/keys"
)

// Redis is a [Store] on one Redis server, Sentinel or Cluster. A save is one
// round trip, and small ones that are made together share it.
//
// Each call outlasts one broken connection. Riding out an outage is left to
// [Writer]. A Redis needs no closing.
type Redis struct {
	door
	settings      contract.Settings
	records, data keys.Space
	batcher       *batch.Batcher
	shared        []string
	turns         contract.Turns
	reporter      *contract.Reporter
}

type door = joint.Door[*joint.Store]

var _ Store = (*Redis)(nil)

// NewRedis returns a store that borrows rdb. It does no I/O. It refuses a
// redis.Ring, which can move a name away from its fence.
func NewRedis(rdb redis.UniversalClient, opts Options) (*Redis, error) {
	s, err := opts.settings()
	if err != nil {
		return nil, err
	}
	reporter := contract.NewReporter(opts.Logger, opts.Trace, opts.OnEvent, eventOf)
	policy := batch.DataPolicy(s.Replicas, opts.AllowEviction)
	policy.KeysExpire = s.KeepFor > 0
	batcher, err := batch.New(rdb, batch.Options{
		Policy: policy, Probe: batch.Probe{Prefix: s.Prefix, ForStore: true},
		Log: reporter.Log(), OnChange: func(c batch.Change) { reporter.ServerChanged(string(c.Kind)) },
	})
	if err != nil {
		return nil, fmt.Errorf("fencedstore: %w: %w", ErrInvalid, err)
	}
	store := &Redis{
		settings: s,
		records:  keys.New(s.Prefix, "fence"),
		data:     keys.New(s.Prefix, "checkpoint"),
		batcher:  batcher,
		shared:   scriptSettings(s),
		turns:    contract.NewTurns(),
		reporter: reporter,
	}
	store.door = joint.NewDoor(&joint.Store{Client: rdb, Policy: policy, Settings: store.shared, Keys: store.keysOf})
	return store, nil
}

func (s *Redis) keysOf(name string) []string { return []string{s.records.Key(name), s.data.Key(name)} }

// Put implements [Store].
func (s *Redis) Put(ctx context.Context, w Write) (version int64, err error) {
	return s.write(ctx, &request{op: contract.OpSave, Write: w})
}

// Delete implements [Store].
func (s *Redis) Delete(ctx context.Context, w Write) (version int64, err error) {
	return s.write(ctx, &request{op: contract.OpDelete, Write: w})
}

func (s *Redis) write(ctx context.Context, req *request) (int64, error) {
	op, w := req.op, &req.Write
	call := s.reporter.Begin(ctx, op, w.Name, w.Token)
	call.Size = len(w.Data)
	if call.Err = s.settings.CheckWrite(op, w.Name, w.Token, w.Expect, len(w.Data)); call.Err == nil {
		if w.Key == "" {
			w.Key = contract.NewKeyAt(w.Expect)
		}
		call.Version, call.Repeated, call.Err = s.apply(ctx, req)
	}
	return call.Version, s.reporter.Done(ctx, call)
}

// apply returns the write's version, and whether an earlier call had applied it.
func (s *Redis) apply(ctx context.Context, req *request) (int64, bool, error) {
	op, w := req.op, &req.Write
	var entry contract.Entry
	prepare := func() { // a request can outlive its caller
		req.own()
		entry = contract.NewEntry(op, w.Key, w.Data)
	}
	if !s.turns.Prepare(ctx, len(w.Data), prepare) {
		return 0, false, ended(ctx)
	}
	x := exchange{store: s, name: w.Name, writes: true, key: w.Key}
	v, err := x.write(ctx, op, *w, entry)
	if err != nil {
		return 0, false, err
	}
	if refusal := v.refusal(*w); refusal != nil {
		if x.inDoubt && !contract.Settles(refusal, w.Expect) {
			return 0, false, x.failure(fmt.Errorf("a request that expects version %d went unanswered, and the store has version %d", w.Expect, v.version))
		}
		return 0, false, refusal
	}
	if err := x.confirmed(); err != nil {
		return 0, false, err
	}
	// A repeat of this call's own first copy is, to the caller, a plain write.
	return v.version, v.word == repeated && !x.inDoubt, nil
}

// Fence implements [Store].
func (s *Redis) Fence(ctx context.Context, name string, token int64) (Checkpoint, error) {
	call := s.reporter.Begin(ctx, contract.OpFence, name, token)
	c, err := s.fence(ctx, name, token)
	call.Version, call.Size, call.Err = c.Version, len(c.Data), err
	return c, s.reporter.Done(ctx, call)
}

func (s *Redis) fence(ctx context.Context, name string, token int64) (Checkpoint, error) {
	if err := contract.CheckFence(name, token); err != nil {
		return Checkpoint{}, err
	}
	x := exchange{store: s, name: name, writes: true}
	c, err := x.fence(ctx, token)
	if err != nil {
		return Checkpoint{}, err
	}
	if err := x.confirmed(); err != nil {
		return Checkpoint{}, err
	}
	return c, nil
}

// Get implements [Store]. It always reads from the master.
func (s *Redis) Get(ctx context.Context, name string) (Checkpoint, error) {
	c, err := s.get(ctx, name)
	return c, contract.Wrap(contract.OpGet, name, err)
}

func (s *Redis) get(ctx context.Context, name string) (Checkpoint, error) {
	if err := contract.CheckName(name); err != nil {
		return Checkpoint{}, err
	}
	x := exchange{store: s, name: name}
	c, err := x.get(ctx)
	if err == nil && !c.Exists {
		err = ErrNotFound
	}
	return c, err
}

// History implements [Store]. A long history is read in pages, so it stops
// short of checkpoints that are dropped in the meantime.
func (s *Redis) History(ctx context.Context, name string, q Query) ([]Checkpoint, error) {
	list, err := s.history(ctx, name, q)
	return list, contract.Wrap(contract.OpHistory, name, err)
}

func (s *Redis) history(ctx context.Context, name string, q Query) ([]Checkpoint, error) {
	if err := contract.CheckQuery(name, q.Before, q.Limit); err != nil {
		return nil, err
	}
	var list []Checkpoint
	for {
		x := exchange{store: s, name: name}
		page, more, err := x.history(ctx, q)
		if err != nil {
			return nil, err
		}
		if list = append(list, page...); !more {
			return list, nil
		}
		q.Before = page[len(page)-1].Version
		q.Limit = max(q.Limit-len(page), 0) // more means that a limit is not used up
	}
}
