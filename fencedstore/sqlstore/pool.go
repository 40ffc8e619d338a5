package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// A session runs statements: each in a commit of its own, or all in the
// caller's transaction.
type session interface {
	// exec returns the number of rows affected.
	exec(ctx context.Context, s statement, v *values) (int64, error)
	// scan reads one row, or returns sql.ErrNoRows.
	scan(ctx context.Context, s statement, v *values, dest ...any) error
}

// pool is the caller's database. As a session, it takes a loan for each statement.
type pool struct {
	db      *sql.DB
	dialect Dialect
	// maxPacket is MySQL's max_allowed_packet, or 0 until it has been read.
	maxPacket atomic.Int64
	// hasFunctions says that PostgreSQL was seen to have the store's functions,
	// and warned that their absence has been logged.
	hasFunctions, warned atomic.Bool
	// dropped is when dropIdle last acted, or nil.
	dropped atomic.Pointer[time.Time]
}

func (p *pool) borrow() *loan { return &loan{pool: p} }

func (p *pool) exec(ctx context.Context, s statement, v *values) (rows int64, err error) {
	l := p.borrow()
	defer l.end()
	return l.exec(ctx, s, v)
}

func (p *pool) scan(ctx context.Context, s statement, v *values, dest ...any) error {
	l := p.borrow()
	defer l.end()
	return l.scan(ctx, s, v, dest...)
}

// queryAll reads every row of a result, and gives its connection back.
func queryAll[T any](ctx context.Context, p *pool, s statement, v *values, read func(*sql.Rows) (T, error)) ([]T, error) {
	var all []T
	l := p.borrow()
	defer l.end()
	err := l.run(ctx, func(ctx context.Context, conn *sql.Conn) error {
		rows, err := conn.QueryContext(ctx, s.sql, s.bind(v)...)
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		for all = nil; rows.Next(); {
			one, err := read(rows)
			if err != nil {
				return err
			}
			all = append(all, one)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// dropIdle closes the idle connections, so that the next statement looks the
// address up again. They are the caller's too, so it does so seldom.
func (p *pool) dropIdle(ctx context.Context) {
	last, now := p.dropped.Load(), time.Now()
	if last != nil && now.Sub(*last) < silentAfter || !p.dropped.CompareAndSwap(last, &now) {
		return
	}
	// A driver may ping one as it is taken, and closes it if that times out.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var wg sync.WaitGroup
	for range p.db.Stats().Idle {
		wg.Go(func() {
			if conn, err := p.db.Conn(ctx); err == nil {
				drop(conn)
			}
		})
	}
	wg.Wait()
}

// checkSession refuses what MySQL would mishandle: with autocommit off it
// acknowledges writes that it never commits, and it answers an oversized value
// by hanging up, which looks like a fault that may pass.
func (p *pool) checkSession(ctx context.Context, size int) error {
	need := int64(size) + packetOverhead
	if p.dialect != MySQL || need <= p.maxPacket.Load() {
		return nil
	}
	var autocommit, maxPacket int64
	if err := p.scan(ctx, statement{sql: mysqlSessionSQL}, nil, &autocommit, &maxPacket); err != nil {
		return err
	}
	if autocommit == 0 {
		return contract.Invalid("the connection has autocommit off, so no write would be committed: add autocommit=1 to its DSN")
	}
	p.maxPacket.Store(maxPacket)
	return checkPacket(size, maxPacket)
}

// checkTx is checkSession inside a transaction, where autocommit does not
// matter, and the pool may have no connection to spare.
func (p *pool) checkTx(ctx context.Context, tx session, size int) error {
	if p.dialect != MySQL || int64(size)+packetOverhead <= p.maxPacket.Load() {
		return nil
	}
	var autocommit, maxPacket int64
	if err := tx.scan(ctx, statement{sql: mysqlSessionSQL}, nil, &autocommit, &maxPacket); err != nil {
		return err
	}
	return checkPacket(size, maxPacket)
}

const packetOverhead = 4096 // a statement's other parameters

func checkPacket(size int, maxPacket int64) error {
	if int64(size)+packetOverhead > maxPacket {
		return fmt.Errorf("%w: %d bytes, and the server's max_allowed_packet is %d", contract.ErrTooLarge, size, maxPacket)
	}
	return nil
}
