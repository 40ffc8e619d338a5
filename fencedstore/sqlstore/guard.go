package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/internal/contract"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/nilcheck"
)

// frozenAfter is how long a transaction is silent before it counts as frozen.
const frozenAfter = 10 * time.Second

// WithIdleLimit returns a store like s whose [Store.Guard] and [Store.PutTx] have
// PostgreSQL end a transaction that sits idle for d, from 1ms to 24h, even if
// nobody waits for it. By default there is no such limit.
//
// It has no effect in the other dialects, which have no such limit for a single
// transaction.
func (s *Store) WithIdleLimit(d time.Duration) (*Store, error) {
	if d < time.Millisecond || d > 24*time.Hour {
		return nil, fmt.Errorf("sqlstore: %w", contract.Invalid("the idle limit is %v: it must be from 1ms to 24h", d))
	}
	limited := *s
	limited.idleLimit = d
	return &limited, nil
}

// Guard fences tx, a transaction of your own in the store's database. It raises
// the fence of h's name to h's token, and locks it until tx ends. So tx commits
// before any later holder gets past Guard or [fencedstore.Open], or not at all.
//
// Call it first, before tx reads anything, and roll tx back after any error. If
// h has been overtaken, Guard calls its Lose and returns a
// [*fencedstore.FencedError]. If h has ended already, the error wraps h.Err,
// and matches [fencedstore.ErrFenced] too if it has been overtaken. An error
// that matches [fencedstore.ErrUnavailable], such as a serialization failure,
// may pass in a new transaction. A lease that allows several holders is
// [fencedstore.ErrInvalid].
//
// On PostgreSQL, tx may then write the name's rows in tables that [Store.Protect]
// has protected. Guard waits 10 seconds for a transaction with a lower token, or
// half of statement_timeout if that is less, and then ends its session.
func (s *Store) Guard(ctx context.Context, tx Tx, h fencedstore.Holder) error {
	if nilcheck.IsNil(h) {
		return fmt.Errorf("sqlstore: guard: %w", contract.Invalid("the holder is nil"))
	}
	if err := contract.CheckHolder(h, h.Name()); err != nil {
		return fmt.Errorf("sqlstore: guard %q: %w", h.Name(), err)
	}
	call := s.report.Begin(ctx, contract.OpFence, h.Name(), h.Token())
	call.Err = s.guard(ctx, tx, call.Name, call.Token, h.Err() == nil)
	// Looked at again, since the lock may have taken longer than the lease had left.
	switch ended := h.Err(); {
	case ended != nil && call.Err != nil:
		call.Err = fmt.Errorf("%w (the holder has ended: %w)", call.Err, ended)
	case ended != nil:
		call.Err = fmt.Errorf("the holder has ended: %w", ended)
	}
	err := s.report.Done(ctx, call)
	if errors.Is(err, fencedstore.ErrFenced) {
		h.Lose(err)
	} else if err == nil {
		joint.Vouch(joint.For(ctx, h), call.Name, call.Token)
	}
	return err
}

// guard locks the name's row and checks token against its fence, which it
// lifts if raise is set.
func (s *Store) guard(ctx context.Context, tx Tx, name string, token int64, raise bool) error {
	if err := contract.CheckFence(name, token); err != nil {
		return err
	}
	in, err := newTxSession(tx, s.pool.dialect)
	if err != nil {
		return err
	}
	v := &values{name: name, lift: 1}
	if raise {
		v.token = token
	}
	fence, err := s.lock(ctx, in, v)
	if err == nil && token < fence {
		return &fencedstore.FencedError{Token: token, Max: fence}
	}
	return err
}

// lock returns the name's fence. Unless that is above v.token, its row has been
// written, and is locked: a write is what makes PostgreSQL fail a successor whose
// snapshot is older than our commit.
func (s *Store) lock(ctx context.Context, in txSession, v *values) (fence int64, err error) {
	if found, err := s.hasFunctions(ctx, in); err != nil {
		return 0, err
	} else if found {
		v.limit = s.idleLimit.Milliseconds()
		err = in.scan(ctx, s.sql.guard, v.waitingIn(ctx), &fence)
		return fence, err
	}
	v.token *= v.lift
	v.limit = cmp.Or(s.idleLimit, frozenAfter).Milliseconds()
	rows, err := in.exec(ctx, s.sql.plainGuard, v)
	// MySQL's count depends on the connection's flags, and proves nothing here.
	if err != nil || rows > 0 && s.pool.dialect != MySQL {
		return v.token, err
	}
	st, err := s.lockedState(ctx, in, v.name)
	return st.fence, err
}

// Retire lets tx write the name's rows in protected tables with no lease, as a
// job that deletes them must. Call it first. Once tx commits, the name's present
// holder is refused, and [Store.Sweep] removes its fence after FenceFor, unless
// the name has been used again. It waits as [Store.Guard] does, and needs PostgreSQL.
func (s *Store) Retire(ctx context.Context, tx Tx, name string) error {
	in, err := newTxSession(tx, s.pool.dialect)
	if err = cmp.Or(s.needPostgres(), contract.CheckName(name), err); err == nil {
		_, err = in.exec(ctx, s.sql.retire, &values{name: name})
	}
	return wrap(fmt.Sprintf("retire %q", contract.Shorten(name)), err)
}

// PutTx is [Store.Put] inside tx, so that a checkpoint and rows of your own
// commit together. It locks the name's row as [Store.Guard] does, but has no
// holder to end: call Guard first, which also fences what tx does before it.
// Roll tx back after any error.
//
// The version, and the event that reports it, count only if tx commits. A failed
// Commit may have committed: [Store.Fence] waits for the answer, and shows it in
// the version. Or run the transaction again with the same w.Key or w.Expect.
// Unlike Put, PutTx refuses a repeat, with [fencedstore.ErrConflict], so that your
// own rows are not written twice.
func (s *Store) PutTx(ctx context.Context, tx Tx, w fencedstore.Write) (version int64, err error) {
	return s.write(ctx, contract.OpSave, w, func(ctx context.Context, r *request) (result, error) {
		in, err := newTxSession(tx, s.pool.dialect)
		if err != nil {
			return result{}, err
		}
		if err := s.pool.checkTx(ctx, in, len(r.Data)); err != nil {
			return result{}, err
		}
		// Locking first leaves no race to retry.
		if _, err := s.lock(ctx, in, &values{name: r.Name, token: r.Token}); err != nil {
			return result{}, err
		}
		st, err := s.lockedState(ctx, in, r.Name)
		if err != nil {
			return result{}, err
		}
		switch res, err := st.judge(r); {
		case err != nil:
			return result{}, err
		case res.repeated:
			return result{}, fmt.Errorf("the write with this key is version %d already, so roll back: %w",
				res.version, &fencedstore.ConflictError{Expect: res.version - 1, Current: st.version})
		}
		applied, err := s.apply(ctx, in, r, st.version)
		switch {
		case err != nil:
			return result{}, err
		case !applied:
			return result{}, errNotLocked
		}
		return result{version: st.version + 1}, nil
	})
}

var errNotLocked = contract.Invalid("the name's row did not stay locked: tx must be an open transaction")

func (s *Store) lockedState(ctx context.Context, in txSession, name string) (state, error) {
	st, err := readState(ctx, in, s.sql.lockedState, name)
	if err == nil && !st.exists {
		err = errNotLocked
	}
	return st, err
}
