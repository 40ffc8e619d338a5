package database

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/redislease"
)

// RaiseWithin leaves time for several frozen writers to be ended.
const RaiseWithin = time.Minute

// Reach fails unless the database answers, and has the store's tables.
func (db *Database) Reach(ctx context.Context) error {
	if err := db.Pool.PingContext(ctx); err != nil {
		return fmt.Errorf("%s: %w", db.Address, err)
	}
	if _, err := db.Store.History(ctx, "leasectl", fencedstore.Query{Limit: 1, NoData: true}); err != nil {
		return fmt.Errorf("%s: cannot read the store's tables, which 'leasectl sql migrate' makes: %w", db.Address, errors.Unwrap(err))
	}
	return nil
}

// TryFence raises a fence of its own, in a transaction that it rolls back. On
// PostgreSQL it also fails if the functions that end a frozen writer are missing.
func (db *Database) TryFence(ctx context.Context) error {
	h := fencedstore.Static("leasectl-trial/"+rand.Text(), 1)
	if db.Dialect == sqlstore.Postgres {
		if _, err := db.Store.EndFrozenWriter(ctx, h.Name(), h.Token()); err != nil {
			return err
		}
	}
	tx, err := db.Pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	return db.Store.Guard(ctx, tx, h)
}

// ForFences is Reach before fences are raised. It warns of what would leave writes unfenced.
func (db *Database) ForFences(ctx context.Context, log *slog.Logger) error {
	if err := db.Reach(ctx); err != nil || db.Dialect != sqlstore.Postgres {
		return err
	}
	unprotected, _, err := db.LangGraph(ctx)
	if unprotected != "" {
		log.Warn("LangGraph's tables are not protected, so a stale worker can write them. "+LangGraphAdvice, "tables", unprotected)
	}
	return err
}

// ForCommands is ForFences before commands are run, and reports whether they can be given PGOPTIONS.
func (db *Database) ForCommands(ctx context.Context, log *slog.Logger) (pgOptions bool, err error) {
	if err := db.ForFences(ctx, log); err != nil || db.Dialect != sqlstore.Postgres {
		return false, err
	}
	options, err := db.TryOptions(ctx)
	if options != OptionsArrive {
		log.Warn("a pooler keeps PGOPTIONS from the database, so they cannot carry the token. " + OptionsAdvice)
	}
	return options != OptionsRefused, err
}

// Fences reports whether the lease's token means anything to the database, which
// may be nil. Several holders of a name would fence each other.
func (db *Database) Fences(lease *redislease.Lease) bool { return db != nil && lease.Limit() == 1 }

// RaiseFence shuts out every earlier holder of h's name, or ends h if it has
// been overtaken. It may have to wait for a writer that has frozen.
func (db *Database) RaiseFence(ctx context.Context, h fencedstore.Holder) error {
	ctx, cancel := context.WithTimeout(ctx, RaiseWithin)
	defer cancel()
	if _, err := fencedstore.Open(ctx, &unusedToken{Store: db.Store}, h); err != nil {
		return fmt.Errorf("raise the fence in %s: %w", db.Address, err)
	}
	return nil
}

// unusedToken is a store whose Fence also refuses a token that is the fence
// already. Redis can issue one twice after it has lost data. A Writer would meet
// its twin in a version conflict, but a protected table would admit both.
type unusedToken struct {
	fencedstore.Store
	checked bool // a retry may find the fence that its first try raised
}

func (s *unusedToken) Fence(ctx context.Context, name string, token int64) (fencedstore.Checkpoint, error) {
	if !s.checked {
		switch c, err := s.Get(ctx, name); {
		case err != nil && !errors.Is(err, fencedstore.ErrNotFound):
			return c, err
		case c.Fence == token:
			return c, usedTokenError(token)
		}
		s.checked = true
	}
	return s.Store.Fence(ctx, name, token)
}

type usedTokenError int64

func (e usedTokenError) Error() string {
	return fmt.Sprintf("an earlier holder had the token %d too", int64(e))
}

func (usedTokenError) Is(target error) bool { return target == fencedstore.ErrFenced }
