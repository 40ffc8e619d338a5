package rig

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/faults/internal/worker"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// Postgres is a PostgreSQL server with empty checkpoint tables.
type Postgres struct {
	*sqlservers.Server
	db *sql.DB
}

func (y *Yard) lendPostgres(ctx context.Context, r *Rig) (err error) {
	p := &Postgres{}
	y.mu.Lock()
	if last := len(y.idle) - 1; last >= 0 {
		p.Server, y.idle = y.idle[last], y.idle[:last]
	}
	y.mu.Unlock()
	if p.Server == nil {
		if p.Server, err = sqlservers.StartPostgres(); err != nil {
			return err
		}
	}
	if p.db, err = sql.Open(p.Driver(), p.DSN()); err != nil {
		p.Stop()
		return err
	}
	r.Postgres = p
	r.stop = append(r.stop, func() {
		_ = p.db.Close()
		y.mu.Lock()
		defer y.mu.Unlock()
		y.idle = append(y.idle, p.Server)
	})
	if err := p.reset(ctx); err != nil {
		return fmt.Errorf("prepare PostgreSQL: %w", err)
	}
	return nil
}

func (p *Postgres) reset(ctx context.Context) error {
	if err := p.HoldCommits(ctx, false); err != nil {
		return err
	}
	if err := p.exec(ctx, "DROP SCHEMA public CASCADE", "CREATE SCHEMA public"); err != nil {
		return err
	}
	store, err := sqlstore.New(p.db, sqlstore.Postgres, fencedstore.Options{})
	if err != nil {
		return err
	}
	return store.Migrate(ctx)
}

// MakeOwnTables makes the tables of workers that keep their own checkpoints.
func (p *Postgres) MakeOwnTables(ctx context.Context, protected bool) error {
	var tables []sqlstore.Protection
	if protected {
		tables = worker.OwnProtection
	}
	protect, err := sqlstore.ProtectSQL("", tables...)
	if err != nil {
		return err
	}
	return p.exec(ctx, worker.OwnTables, protect)
}

// HoldCommits makes every commit stop between writing its commit record and
// answering, to wait for a standby that does not exist. With false, they go on.
func (p *Postgres) HoldCommits(ctx context.Context, hold bool) error {
	setting := "ALTER SYSTEM RESET synchronous_standby_names"
	if hold {
		setting = "ALTER SYSTEM SET synchronous_standby_names = 'absent'"
	}
	return p.exec(ctx, setting, "SELECT pg_reload_conf()")
}

const heldCommits = " FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND backend_type = 'client backend'"

// HeldCommits counts the connections that HoldCommits has stopped.
func (p *Postgres) HeldCommits(ctx context.Context) (n int, err error) {
	err = p.db.QueryRowContext(ctx, "SELECT count(*)"+heldCommits).Scan(&n)
	return n, err
}

// TerminateHeld has the server end those connections.
func (p *Postgres) TerminateHeld(ctx context.Context) error {
	return p.exec(ctx, "SELECT pg_terminate_backend(pid)"+heldCommits)
}

// Stuck counts the writers of protected tables that have waited for their client, inside a
// statement, for longer than d.
func (p *Postgres) Stuck(ctx context.Context, d time.Duration) (n int, err error) {
	err = p.db.QueryRowContext(ctx, `
		SELECT count(*) FROM pg_stat_activity
		WHERE state = 'active' AND wait_event = 'ClientRead' AND query LIKE 'COPY %' AND query_start < now() - $1::interval
			AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')`, d).Scan(&n)
	return n, err
}

func (p *Postgres) exec(ctx context.Context, statements ...string) error {
	var errs []error
	for _, statement := range statements {
		_, err := p.db.ExecContext(ctx, statement)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
