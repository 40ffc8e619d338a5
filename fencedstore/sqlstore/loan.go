package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"reflect"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/pause"
)

const (
	// contendFor bounds how long a statement that keeps losing races is sent again.
	contendFor = 30 * time.Second
	// silentAfter is how long a statement's first copy waits for an answer. A
	// lock or a slow link looks the same as a dead connection, so each further
	// copy waits twice as long, and only the caller's context ends the call.
	silentAfter = 5 * time.Second
)

// contention is the wait after a lost race.
var contention = pause.Backoff{First: 250 * time.Microsecond, Max: 32 * time.Millisecond}

var errSilent = errors.New("no answer from the database")

// A loan is the session of one call, in which each statement commits by itself.
// Any of them may be sent twice.
//
// It keeps its connection while all is well. After a failover the pool can lead
// to two servers, and the read that explains a write must ask the one that
// judged it.
type loan struct {
	pool *pool
	conn *sql.Conn // nil until a statement needs one
	// unsure says that a statement which failed may have committed, or may yet.
	unsure bool
	// unblock, if set, is called when a statement has had no answer.
	unblock func() error
}

// A sender sends one statement and reads its answer.
type sender func(context.Context, *sql.Conn) error

// end gives the connection back. The loan can take another.
func (l *loan) end() {
	if l.conn != nil {
		_ = l.conn.Close()
		l.conn = nil
	}
}

// outcome is the error of a write that failed with err.
func (l *loan) outcome(err error, key string) error {
	if l.unsure {
		return &fencedstore.UnknownOutcomeError{Key: key, Err: err}
	}
	return err
}

func (l *loan) exec(ctx context.Context, s statement, v *values) (rows int64, err error) {
	err = l.run(ctx, func(ctx context.Context, conn *sql.Conn) error {
		result, err := conn.ExecContext(ctx, s.sql, s.bind(v)...)
		if err == nil && l.pool.dialect == Postgres {
			// Cancelled while it waits for a synchronous standby, PostgreSQL
			// reports success for a commit that no standby has.
			err = ctx.Err()
		}
		if err == nil {
			rows, err = result.RowsAffected()
		}
		l.unsure = l.unsure || err != nil && classify(err).mayHaveCommitted()
		return err
	})
	return rows, err
}

func (l *loan) scan(ctx context.Context, s statement, v *values, dest ...any) error {
	return l.run(ctx, func(ctx context.Context, conn *sql.Conn) error {
		return conn.QueryRowContext(ctx, s.sql, s.bind(v)...).Scan(dest...)
	})
}

// run calls send, and again while it gets no answer or loses races: a busy
// SQLite, a deadlock, or a serialization failure at a high isolation level.
func (l *loan) run(ctx context.Context, send sender) error {
	start, patience := time.Now(), silentAfter
	for failures := 1; ; failures++ {
		err := l.try(ctx, patience, send)
		if err == nil || errors.Is(err, sql.ErrNoRows) {
			return err
		}
		l.end()
		// What happened to this connection has happened to those beside it.
		switch f := classify(err); {
		case errors.Is(err, errSilent):
			l.pool.dropIdle(ctx)
			patience *= 2
			if l.unblock != nil {
				if err := l.unblock(); err != nil {
					return err
				}
			}
		case f == readOnly:
			l.pool.dropIdle(ctx)
			return explain(ctx, err)
		case f != contended || time.Since(start) > contendFor || !pause.For(ctx, contention.After(failures)):
			return explain(ctx, err)
		}
	}
}

// try calls send once, and returns errSilent if its patience runs out first.
func (l *loan) try(ctx context.Context, patience time.Duration, send sender) (err error) {
	if l.pool.dialect != SQLite {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience, errSilent)
		defer cancel()
	}
	// Taking the connection first tells a statement that was never sent from one
	// that was, and stops database/sql from sending it again unseen.
	if l.conn == nil {
		l.conn, err = l.pool.db.Conn(ctx)
	}
	if err == nil {
		err = l.send(ctx, send)
	}
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		return errSilent
	}
	return err
}

// send calls send, and drops the connection if it is of no more use.
func (l *loan) send(ctx context.Context, send sender) error {
	spare := closeLibPQ(ctx, l.conn)
	err := send(ctx, l.conn)
	// While the file is locked, SQLite trusts the schema that a connection has
	// cached, which may be from before the tables were made.
	if err != nil && l.pool.dialect == SQLite && classify(err) == noTable {
		if err = l.conn.QueryRowContext(ctx, sqliteReloadSQL).Scan(new(int64)); err == nil {
			err = send(ctx, l.conn)
		}
	}
	f := foreign
	if err != nil {
		f = classify(err)
	}
	if f == readOnly && l.pool.dialect == Postgres {
		// Closing our end would leave the session in a pgxpool or in PgBouncer.
		_, _ = l.conn.ExecContext(ctx, hangUpPostgresSQL)
	}
	if !spare() || f == readOnly || f == unprepared {
		drop(l.conn)
		l.conn = nil
	}
	return err
}

// closeLibPQ closes a connection of lib/pq's when ctx ends, as other drivers do
// themselves. lib/pq only asks the server to cancel, and goes on waiting for an
// answer. spare calls this off, and reports whether it was in time.
func closeLibPQ(ctx context.Context, conn *sql.Conn) (spare func() bool) {
	spare = func() bool { return true }
	_ = conn.Raw(func(raw any) error {
		if c, ok := raw.(driver.Conn); ok && reflect.TypeOf(c).String() == "*pq.conn" {
			spare = context.AfterFunc(ctx, func() {
				time.Sleep(100 * time.Millisecond) // or lib/pq might not ask, and the statement would run on
				_ = c.Close()
			})
		}
		return nil
	})
	return spare
}

// drop closes conn instead of giving it back.
func drop(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}
