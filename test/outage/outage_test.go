package outage_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// documented is the table in docs/redis.md.
var documented = []struct{ ttl, renewEvery, outage time.Duration }{
	{10 * time.Second, 10 * time.Second / 3, 5 * time.Second},
	{30 * time.Second, 10 * time.Second, 18 * time.Second},
	{30 * time.Second, 3 * time.Second, 25 * time.Second},
	{60 * time.Second, 20 * time.Second, 38 * time.Second},
}

func TestLeaseSurvivesTheDocumentedOutage(t *testing.T) {
	addr := servertest.Real(t).Addr()
	synctest.Test(t, func(t *testing.T) {
		for _, row := range documented {
			opts := redislease.Options{TTL: row.ttl, RenewEvery: row.renewEvery, Logger: slog.New(slog.DiscardHandler)}
			for _, silent := range []bool{false, true} {
				what := fmt.Sprintf("TTL %v, RenewEvery %v, silent %v", row.ttl, row.renewEvery, silent)
				if err := holdThrough(t, addr, opts, row.outage, silent); err != nil {
					t.Errorf("%s: an outage of %v ended the lease: %v", what, row.outage, err)
				}
				if holdThrough(t, addr, opts, row.ttl-row.renewEvery/2, silent) == nil {
					t.Errorf("%s: the lease outlasted its TTL", what)
				}
			}
		}
		time.Sleep(time.Minute) // go-redis's goroutines sleep on after their client is closed
	})
}

// holdThrough returns what became of a lease in an outage that begins at the
// worst moment, as its first renewal is sent.
func holdThrough(t *testing.T, addr string, opts redislease.Options, outage time.Duration, silent bool) error {
	l := &link{silent: silent, armed: time.Now().Add(opts.RenewEvery / 2), lasts: outage}
	rdb := redis.NewClient(&redis.Options{Addr: addr, Dialer: l.dial})
	defer rdb.Close()
	leases, err := redislease.New(rdb, opts)
	if err != nil {
		t.Fatal(err)
	}
	defer leases.Close()
	lease, err := leases.TryAcquire(t.Context(), time.Now().String())
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(3 * opts.TTL)
	return lease.Err()
}

// A link is the network. Its outage begins with the first script after it is
// armed, and either holds replies back or fails every connection.
type link struct {
	silent bool
	armed  time.Time
	lasts  time.Duration
	ends   atomic.Pointer[time.Time]
}

// left returns how much of the outage is left, if it has begun.
func (l *link) left() time.Duration {
	if ends := l.ends.Load(); ends != nil {
		return max(0, time.Until(*ends))
	}
	return 0
}

func (l *link) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if !l.silent && l.left() > 0 {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	if !pause.For(ctx, l.left()) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: os.ErrDeadlineExceeded}
	}
	c, err := net.Dial(network, addr)
	return &conn{Conn: c, link: l}, err
}

// A conn keeps its deadlines to itself, since they are on the bubble's clock.
type conn struct {
	net.Conn
	link     *link
	deadline time.Time

	subscribed, asked bool
}

func (c *conn) SetDeadline(t time.Time) error     { return c.SetReadDeadline(t) }
func (c *conn) SetReadDeadline(t time.Time) error { c.deadline = t; return nil }
func (c *conn) SetWriteDeadline(time.Time) error  { return nil }

func (c *conn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("eval")) && !time.Now().Before(c.link.armed) {
		c.link.ends.CompareAndSwap(nil, new(time.Now().Add(c.link.lasts)))
	}
	c.subscribed, c.asked = c.subscribed || bytes.Contains(p, []byte("subscribe")), true
	if !c.link.silent && c.link.left() > 0 {
		return 0, &net.OpError{Op: "write", Err: syscall.ECONNRESET}
	}
	return c.Conn.Write(p)
}

func (c *conn) Read(p []byte) (int, error) {
	left := c.link.left()
	if c.subscribed && !c.asked {
		left = time.Hour // nothing is published, and a real read would stop the bubble's clock
	}
	if limit := time.Until(c.deadline); left > 0 && !c.deadline.IsZero() && limit < left {
		time.Sleep(limit)
		return 0, &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}
	}
	time.Sleep(left)
	c.asked = false
	return c.Conn.Read(p)
}
