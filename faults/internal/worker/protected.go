package worker

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

// OwnTables makes the tables of a program that keeps its own checkpoints.
const OwnTables = `
	CREATE TABLE heads (name text PRIMARY KEY, version bigint NOT NULL, token bigint NOT NULL, data bytea);
	CREATE TABLE writes (name text, key text, version bigint NOT NULL, PRIMARY KEY (name, key));
	CREATE TABLE journal (name text)`

// OwnProtection is all that fences them.
var OwnProtection = []sqlstore.Protection{{Table: "heads", Column: "name"}, {Table: "writes", Column: "name"}}

// ownStore is that program. It uses plain SQL, as one in any language could, and
// never compares a token with the fence: only the triggers do.
type ownStore struct {
	*sqlstore.Store // for Refused
	db              *sql.DB
	streams         bool // each write ends with a statement in which the worker can be caught
}

// transact runs work, and says what became of it in the words of the store's contract.
func (s ownStore) transact(ctx context.Context, name string, token int64, work func(*sql.Tx) error) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		// A token above the fence is refused too. The checker's model has no such
		// answer, so that is recorded as a failure which wrote nothing.
		if fenced, ok := errors.AsType[*fencedstore.FencedError](s.Refused(fencedstore.Static(name, token), err)); ok {
			return fenced
		}
		return err
	}
	if s.streams {
		if err := conn.Raw(func(raw any) error { return stream(ctx, raw.(*stdlib.Conn).Conn().PgConn(), name) }); err != nil {
			return fmt.Errorf("%w: %w", fencedstore.ErrUnavailable, err)
		}
	}
	if err := tx.Commit(); err != nil {
		return &fencedstore.UnknownOutcomeError{Err: err}
	}
	return nil
}

// stream keeps the server waiting in mid-statement for a moment. No idle limit would apply to it.
func stream(ctx context.Context, conn *pgconn.PgConn, name string) error {
	rows, feed := io.Pipe()
	time.AfterFunc(3*time.Millisecond, func() { _ = feed.Close() })
	_, err := conn.CopyFrom(ctx, io.MultiReader(strings.NewReader(name+"\n"), rows), "COPY journal FROM STDIN")
	return err
}

func (s ownStore) Fence(ctx context.Context, name string, token int64) (c fencedstore.Checkpoint, err error) {
	err = s.transact(ctx, name, token, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "SELECT fencepost_fence($1, $2)", name, token); err != nil {
			return err
		}
		c, err = readHead(ctx, tx, name)
		return err
	})
	return c, err
}

func (s ownStore) Get(ctx context.Context, name string) (fencedstore.Checkpoint, error) {
	return readHead(ctx, s.db, name)
}

func readHead(ctx context.Context, db sqlstore.Querier, name string) (fencedstore.Checkpoint, error) {
	c := fencedstore.Checkpoint{Name: name}
	err := db.QueryRowContext(ctx, `
		SELECT coalesce(f.fence, 0), coalesce(h.version, 0), coalesce(h.token, 0), h.data IS NOT NULL, h.data
		FROM (SELECT $1::text) AS wanted (name) LEFT JOIN heads h USING (name)
			LEFT JOIN fencepost_checkpoints f ON f.name = convert_to(wanted.name, 'UTF8')`,
		name).Scan(&c.Fence, &c.Version, &c.Token, &c.Exists, &c.Data)
	return c, err
}

func (s ownStore) Put(ctx context.Context, w fencedstore.Write) (version int64, err error) {
	err = s.transact(ctx, w.Name, w.Token, func(tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, "SELECT version FROM writes WHERE name = $1 AND key = $2", w.Name, w.Key).Scan(&version)
		if !errors.Is(err, sql.ErrNoRows) {
			return err // a repeat
		}
		if _, err := tx.ExecContext(ctx, "SET LOCAL fencepost.token = "+strconv.FormatInt(w.Token, 10)); err != nil {
			return err
		}
		err = tx.QueryRowContext(ctx, `
			INSERT INTO heads VALUES ($1, 1, $2, $3)
			ON CONFLICT (name) DO UPDATE SET version = heads.version + 1, token = $2, data = $3 RETURNING version`,
			w.Name, w.Token, w.Data).Scan(&version)
		if err != nil {
			return err
		}
		// If an earlier try has committed meanwhile, this fails, and the next finds it.
		if _, err := tx.ExecContext(ctx, "INSERT INTO writes VALUES ($1, $2, $3)", w.Name, w.Key, version); err != nil {
			return fmt.Errorf("%w: %w", fencedstore.ErrUnavailable, err)
		}
		if w.Expect != fencedstore.AnyVersion && w.Expect != version-1 {
			return &fencedstore.ConflictError{Expect: w.Expect, Current: version - 1}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return version, nil
}

// Delete is a write of NULL.
func (s ownStore) Delete(ctx context.Context, w fencedstore.Write) (int64, error) {
	return s.Put(ctx, w)
}
