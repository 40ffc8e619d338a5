package contender

import (
	"context"
	"errors"
	"hash/fnv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// postgresClient takes session-level advisory locks. Each needs a connection to
// itself, while it is waited for and while it is held.
type postgresClient struct {
	dsn          string
	idle         chan *pgx.Conn
	mutexes      atomic.Int64
	transactions bool // for whole jobs
}

// postgresWith opens a connection for each goroutine, up to limit.
func postgresWith(limit int, transactions bool) func(string, time.Duration) (Client, error) {
	return func(dsn string, _ time.Duration) (Client, error) {
		return &postgresClient{dsn: dsn, idle: make(chan *pgx.Conn, limit), transactions: transactions}, nil
	}
}

func (c *postgresClient) Mutex(ctx context.Context) (Mutex, error) {
	if c.mutexes.Add(1) <= int64(cap(c.idle)) {
		conn, err := pgx.Connect(ctx, c.dsn)
		if err != nil {
			return nil, err
		}
		defer func() { c.idle <- conn }()
		// Redis has no persistence, so commits do not wait for the disk.
		if _, err := conn.Exec(ctx, "SET synchronous_commit = off"); err != nil {
			return nil, err
		}
		for _, statement := range []string{advisoryLock, advisoryUnlock} {
			if _, err := conn.Prepare(ctx, statement, statement); err != nil {
				return nil, err
			}
		}
	}
	if c.transactions {
		return postgresTransaction{&postgresMutex{idle: c.idle}}, nil
	}
	return &postgresMutex{idle: c.idle}, nil
}

func (c *postgresClient) FreeIn(context.Context, string) (time.Duration, error) {
	return 0, errors.ErrUnsupported
}

func (c *postgresClient) Close() (err error) {
	for len(c.idle) > 0 {
		err = errors.Join(err, (<-c.idle).Close(context.Background()))
	}
	return err
}

const (
	advisoryLock   = "SELECT pg_advisory_lock($1)"
	advisoryUnlock = "SELECT pg_advisory_unlock($1)"
	readData       = "SELECT (SELECT data FROM jobs WHERE name = $1)"
	writeData      = "INSERT INTO jobs VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = $2"

	// PostgresSchema must be run on the server before any job.
	PostgresSchema = "CREATE TABLE jobs (name text PRIMARY KEY, data bytea)"
)

type postgresMutex struct {
	idle  chan *pgx.Conn
	conn  *pgx.Conn
	key   int64
	group bool
}

func lockKey(name string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // never fails
	return int64(hash.Sum64())
}

func (m *postgresMutex) Lock(_ context.Context, name string) error {
	m.conn, m.key, m.group = <-m.idle, lockKey(name), false
	// To watch a context costs pgx time, and the server's line moves on by itself.
	_, err := m.conn.Exec(context.Background(), advisoryLock, m.key)
	if err != nil {
		m.idle <- m.conn
	}
	return err
}

func (m *postgresMutex) LockAll(_ context.Context, names []string) error {
	keys := make([]int64, len(names))
	for i, name := range names {
		keys[i] = lockKey(name)
	}
	m.conn, m.group = <-m.idle, true
	_, err := m.conn.Exec(context.Background(), "SELECT count(pg_advisory_lock(key)) FROM unnest($1::bigint[]) AS key", keys)
	if err != nil {
		m.idle <- m.conn
	}
	return err
}

func (m *postgresMutex) Unlock(context.Context) error {
	defer func() { m.idle <- m.conn }()
	if m.group {
		_, err := m.conn.Exec(context.Background(), "SELECT pg_advisory_unlock_all()")
		return err
	}
	var held bool
	err := m.conn.QueryRow(context.Background(), advisoryUnlock, m.key).Scan(&held)
	if err == nil && !held {
		return errNotHeld
	}
	return err
}

func (m *postgresMutex) get(_ context.Context, name string) (data []byte, err error) {
	err = m.conn.QueryRow(context.Background(), readData, name).Scan(&data)
	return data, err
}

func (m *postgresMutex) set(_ context.Context, name string, data []byte) error {
	_, err := m.conn.Exec(context.Background(), writeData, name, data)
	return err
}

// postgresTransaction does a whole job in one transaction, and two round trips.
type postgresTransaction struct{ *postgresMutex }

func (m postgresTransaction) update(_ context.Context, name string, change Change) error {
	ctx, conn := context.Background(), <-m.idle
	defer func() { m.idle <- conn }()
	var last []byte
	var begin, commit pgx.Batch
	begin.Queue("BEGIN")
	begin.Queue("SELECT pg_advisory_xact_lock($1)", lockKey(name))
	begin.Queue(readData, name).QueryRow(func(row pgx.Row) error { return row.Scan(&last) })
	if err := conn.SendBatch(ctx, &begin).Close(); err != nil {
		return err
	}
	commit.Queue(writeData, name, change(last))
	commit.Queue("COMMIT")
	return conn.SendBatch(ctx, &commit).Close()
}
