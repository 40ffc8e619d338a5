package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// Store is a [fencedstore.Store] in a SQL database. It is safe for concurrent
// use, and needs no closing.
type Store struct {
	pool       *pool
	sql        *statements
	schema     string
	protection protectionSQL
	settings   contract.Settings
	report     *contract.Reporter
	turns      contract.Turns
	idleLimit  time.Duration // 0 for none
}

var _ fencedstore.Store = (*Store)(nil)

// New returns a store that borrows db, which must lead to the primary. It does
// no I/O: call [Store.Migrate] to make the tables, whose names start with
// opts.Prefix. opts.Replicas is for Redis, and is ignored: replication is the
// database's to configure.
func New(db *sql.DB, dialect Dialect, opts fencedstore.Options) (*Store, error) {
	syn, err := dialect.syntax()
	if db == nil {
		err = contract.Invalid("the database is nil")
	}
	if err != nil {
		return nil, fmt.Errorf("sqlstore: new: %w", err)
	}
	set, err := contract.Settings{
		Prefix: opts.Prefix, MaxSize: opts.MaxSize, Keep: opts.Keep, KeepFor: opts.KeepFor, FenceFor: opts.FenceFor,
	}.Resolve()
	if err != nil {
		return nil, err
	}
	return &Store{
		pool:       &pool{db: db, dialect: dialect},
		sql:        compile(dialect, syn, set),
		schema:     syn.schemaFor(set.Prefix),
		protection: protectionSQL{syn, set.Prefix},
		settings:   set,
		report:     contract.NewReporter(opts.Logger, opts.Trace, opts.OnEvent, eventOf),
		turns:      contract.NewTurns(),
	}, nil
}

func eventOf(c contract.Call) fencedstore.Event {
	now := time.Now()
	return fencedstore.Event{
		Kind: fencedstore.EventKind(c.Kind()), Op: c.Op, Name: c.Name, Token: c.Token, Version: c.Version,
		Size: c.Size, Time: now, Latency: now.Sub(c.Start), Err: c.Err,
	}
}

// Fence raises the name's fence to token and reads its last checkpoint. It waits
// for a transaction that [Store.Guard] or [Store.PutTx] has let in. On PostgreSQL
// it ends that transaction's session after 10 seconds, if it has a lower token.
func (s *Store) Fence(ctx context.Context, name string, token int64) (fencedstore.Checkpoint, error) {
	call := s.report.Begin(ctx, contract.OpFence, name, token)
	c, err := s.fence(ctx, name, token)
	if err != nil {
		c = fencedstore.Checkpoint{}
	}
	call.Version, call.Size, call.Err = c.Version, len(c.Data), err
	return c, s.report.Done(ctx, call)
}

func (s *Store) fence(ctx context.Context, name string, token int64) (c fencedstore.Checkpoint, err error) {
	if err := contract.CheckFence(name, token); err != nil {
		return c, err
	}
	if err := s.pool.checkSession(ctx, 0); err != nil {
		return c, err
	}
	l := s.pool.borrow()
	defer l.end()
	raise := s.sql.raise
	if found, err := s.hasFunctions(ctx, l); err != nil {
		return c, err
	} else if found {
		raise = s.sql.guard
	}
	v := (&values{name: name, token: token, lift: 1}).waitingIn(ctx)
	// A sweep can take the row between the two statements, if FenceFor is tiny.
	for range 8 {
		if _, err := l.exec(ctx, raise, v); err != nil {
			return c, l.outcome(err, "")
		}
		// Returning the data from the statement above would save a trip, but a
		// client that froze while receiving it would keep the row locked.
		r, err := s.read(ctx, l, name)
		if err != nil {
			return c, &fencedstore.UnknownOutcomeError{Err: err}
		}
		if c, err = r.checkpoint(name); err != nil || c.Fence == token {
			return c, err
		}
		if c.Fence > token {
			return c, &fencedstore.FencedError{Token: token, Max: c.Fence}
		}
	}
	return c, &fencedstore.UnknownOutcomeError{Err: errStaleReads}
}

var errStaleReads = errors.New("reads do not show what was just written: send them to the primary, not to a replica")
