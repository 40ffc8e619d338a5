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
	dsn     string
	idle    chan *pgx.Conn
	mutexes atomic.Int64
}

// postgresWith opens a connection for each goroutine, up to limit.
func postgresWith(limit int) func(string, time.Duration) (Client, error) {
	return func(dsn string, _ time.Duration) (Client, error) {
		return &postgresClient{dsn: dsn, idle: make(chan *pgx.Conn, limit)}, nil
	}
}

func (c *postgresClient) Mutex(ctx context.Context) (Mutex, error) {
	if c.mutexes.Add(1) <= int64(cap(c.idle)) {
		conn, err := pgx.Connect(ctx, c.dsn)
		if err != nil {
			return nil, err
		}
		defer func() { c.idle <- conn }()
		for _, statement := range []string{advisoryLock, advisoryUnlock} {
			if _, err := conn.Prepare(ctx, statement, statement); err != nil {
				return nil, err
			}
		}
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
)

type postgresMutex struct {
	idle chan *pgx.Conn
	conn *pgx.Conn
	key  int64
}

func (m *postgresMutex) Lock(_ context.Context, name string) error {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // never fails
	m.key = int64(hash.Sum64())
	m.conn = <-m.idle
	// To watch a context costs pgx time, and the server's line moves on by itself.
	_, err := m.conn.Exec(context.Background(), advisoryLock, m.key)
	if err != nil {
		m.idle <- m.conn
	}
	return err
}

func (m *postgresMutex) Unlock(context.Context) error {
	defer func() { m.idle <- m.conn }()
	var held bool
	err := m.conn.QueryRow(context.Background(), advisoryUnlock, m.key).Scan(&held)
	if err == nil && !held {
		return errNotHeld
	}
	return err
}
