package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/internal/contract"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/pause"
)

// Put saves a checkpoint and returns its version.
func (s *Store) Put(ctx context.Context, w fencedstore.Write) (version int64, err error) {
	return s.write(ctx, contract.OpSave, w, s.commit)
}

// Delete removes the checkpoint and its history, and keeps the fence.
func (s *Store) Delete(ctx context.Context, w fencedstore.Write) (version int64, err error) {
	return s.write(ctx, contract.OpDelete, w, s.commit)
}

// A request is a write that has passed the checks on its arguments.
type request struct {
	fencedstore.Write
	op    string
	entry contract.Entry
	// judged says that the key is not in the window at the version to be replaced.
	judged bool
	// hasHistory says that the name was found to have earlier checkpoints.
	hasHistory bool
}

// A result is what became of a request. Its version is 0 while that is open.
type result struct {
	version  int64
	repeated bool
}

// write checks w, has run carry it out, and reports the outcome.
func (s *Store) write(ctx context.Context, op string, w fencedstore.Write, run func(context.Context, *request) (result, error)) (int64, error) {
	call := s.report.Begin(ctx, op, w.Name, w.Token)
	var res result
	err := s.settings.CheckWrite(op, w.Name, w.Token, w.Expect, len(w.Data))
	if err == nil {
		if w.Key == "" {
			w.Key = contract.NewKey()
		}
		r := &request{Write: w, op: op}
		if s.turns.Prepare(ctx, len(w.Data), func() { r.entry = contract.NewEntry(op, w.Key, w.Data) }) {
			res, err = run(ctx, r)
		} else {
			err = ctx.Err()
		}
	}
	if err == nil {
		joint.Vouch(ctx, w.Name, w.Token)
	}
	call.Version, call.Size, call.Repeated, call.Err = res.version, len(w.Data), res.repeated, err
	return res.version, s.report.Done(ctx, call)
}

// commit carries out a write whose statements commit by themselves.
func (s *Store) commit(ctx context.Context, r *request) (result, error) {
	if err := s.pool.checkSession(ctx, len(r.Data)); err != nil {
		return result{}, err
	}
	l := s.pool.borrow()
	defer l.end()
	if s.pool.dialect == Postgres {
		// A writer that has not called Fence may be behind a frozen predecessor.
		v := (&values{name: r.Name, token: r.Token}).waitingIn(ctx)
		l.unblock = func() error {
			found, err := s.hasFunctions(ctx, s.pool)
			if found {
				_, err = s.pool.exec(ctx, s.sql.guard, v)
			}
			return err
		}
	}
	res, err := s.decide(ctx, l, r)
	if err == nil || contract.Settles(err, r.Expect) {
		return res, err
	}
	return result{}, l.outcome(err, r.Key)
}

// decide tries the write, and reads the row only to learn why it changed
// nothing. If the row shows no reason, it has moved meanwhile, and decide tries
// again. So AnyVersion is a write at whichever version was just read.
func (s *Store) decide(ctx context.Context, l *loan, r *request) (result, error) {
	start := time.Now()
	for expect, round := r.Expect, 0; time.Since(start) < contendFor || round < 8; round++ {
		if expect != fencedstore.AnyVersion {
			applied, err := s.apply(ctx, l, r, expect)
			if applied {
				// Only the trim can have failed. Its rows are dead, and Sweep removes them.
				return result{version: expect + 1}, nil
			}
			if err != nil {
				return result{}, err
			}
		}
		if round > 1 && !pause.For(ctx, contention.After(round-1)) {
			return result{}, ctx.Err()
		}
		st, err := readState(ctx, l, s.sql.state, r.Name)
		if err != nil {
			return result{}, err
		}
		res, err := st.judge(r)
		if res.repeated && s.pool.dialect == Postgres {
			// The first copy may have given up waiting for a synchronous standby.
			if _, err := l.exec(ctx, s.sql.touch, &values{name: r.Name}); err != nil {
				l.unsure = true
				return result{}, err
			}
		}
		if err != nil || res.repeated {
			return res, err
		}
		if !st.exists {
			// First writers race on this empty row, and then on the same
			// UPDATE as any others.
			if _, err := l.exec(ctx, s.sql.raise, &values{name: r.Name}); err != nil {
				return result{}, err
			}
		}
		expect = st.version
	}
	return result{}, contract.Unavailable(errors.New("the row changed before each try, or reads come from a replica that lags"))
}

// apply makes the write if the row is at version expect and admits it.
func (s *Store) apply(ctx context.Context, in session, r *request, expect int64) (applied bool, err error) {
	if expect >= math.MaxInt64-1 {
		return false, nil // no row gets this far, and the statement's sums would overflow
	}
	v := &values{name: r.Name, token: r.Token, expect: expect, entry: r.entry, key: r.entry[:contract.DigestLen], data: r.Data}
	if r.judged {
		// The statement's search would also find a digest of data that equals the
		// key. The version pins the window, so it can look for what is never there.
		v.key = []byte(contract.NewKey())
	}
	if contract.IsWriterKey(r.Key, r.Expect) {
		v.least = r.Token
	}
	keep := s.sql
	if r.hasHistory && keep.withHistory != nil {
		keep = keep.withHistory
	}
	update, trim := keep.save, keep.historyApart
	if r.op == contract.OpDelete {
		update, trim = s.sql.delete, true
	} else if keep.historyApart {
		// With no checkpoint to copy, or one that is copied already, no row
		// changes. Only the update can say whether the write is admitted.
		if _, err := in.exec(ctx, s.sql.copy, v); err != nil {
			return false, err
		}
	}
	rows, err := in.exec(ctx, update, v)
	if err != nil || rows == 0 {
		return false, err
	}
	if trim {
		_, err = in.exec(ctx, s.sql.trim, v)
	}
	return true, err
}

// state is the part of a name's row that decides a write.
type state struct {
	exists, hasHistory bool
	fence, version     int64
	recent             []byte
}

func readState(ctx context.Context, in session, query statement, name string) (state, error) {
	var found int64
	st := state{exists: true}
	err := in.scan(ctx, query, &values{name: name}, &found, &st.fence, &st.version, &st.recent, &st.hasHistory)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return state{}, nil
	case err != nil:
		return state{}, err
	}
	return st, checkFormat(found)
}

// judge returns a repeat's first result, or a refusal, or neither if the write
// may go ahead.
func (st state) judge(r *request) (result, error) {
	switch first, same := r.entry.Lookup(st.recent, st.version); {
	case same:
		return result{version: first, repeated: true}, nil
	case first != 0:
		return result{}, contract.Reused(r.Key)
	case r.Token < st.fence:
		return result{}, contract.AtVersion(&fencedstore.FencedError{Token: r.Token, Max: st.fence}, st.version)
	case contract.IsWriterKey(r.Key, r.Expect) && (st.fence < r.Token || st.version < r.Expect):
		return result{}, contract.AtVersion(contract.Fell(&fencedstore.ConflictError{Expect: r.Expect, Current: st.version}, r.Token, st.fence), st.version)
	case r.Expect != fencedstore.AnyVersion && r.Expect != st.version:
		return result{}, contract.AtVersion(&fencedstore.ConflictError{Expect: r.Expect, Current: st.version}, st.version)
	}
	r.judged, r.hasHistory = true, st.hasHistory
	return result{}, nil
}
