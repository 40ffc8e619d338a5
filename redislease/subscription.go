package redislease

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/subscription"
)

const (
	listenAfter = 100 * time.Millisecond // for a holder, so that brief work costs no connection
	checkEvery  = 250 * time.Millisecond
	pingAfter   = 2 * time.Second  // of silence
	idleAfter   = 30 * time.Second // with no lease and no waiter, a subscription ends
)

// listener is a client's subscription on one node. It hears of hand-offs and revocations,
// and its breaking tells a holder of a restart. Messages are only hints, so its failures
// fail nothing. Its goroutines end at Close, or when the client has been idle for a while.
type listener struct {
	c      *Client
	node   *batch.Node
	shards subscription.Shards
	waiter chan struct{} // gets a signal when somebody waits, who cannot spare listenAfter

	up     atomic.Bool
	server atomic.Pointer[batch.Server] // that it is connected to, if that is known
	used   bool                         // lately; under the client's mu
}

// listenerOf returns the listener on a server's node, and starts it if need be. It needs mu held.
func (c *Client) listenerOf(server *batch.Server) *listener {
	if server == nil || c.listeners == nil || c.life.Err() != nil {
		return nil
	}
	l := c.listeners[server.Node()]
	if l == nil {
		l = &listener{c: c, node: server.Node(), waiter: make(chan struct{}, 1)}
		c.listeners[l.node] = l
		c.listening++
		go l.run()
	}
	l.used = true
	return l
}

// listen sees that a waiter for a key will hear of its hand-off.
func (c *Client) listen(server *batch.Server, key string) {
	c.mu.Lock()
	l := c.listenerOf(server)
	c.mu.Unlock()
	if l == nil {
		return
	}
	select {
	case l.waiter <- struct{}{}:
	default:
	}
	if l.node.HasShardChannels() {
		l.shards.Add(c.terms.Channel + key[strings.IndexByte(key, '{'):])
	}
}

func (l *listener) run() {
	defer l.c.update(func() { l.c.listening-- })
	select {
	case <-l.waiter:
	case <-l.c.life.Done():
		return
	case <-time.After(listenAfter):
		if l.leaveIf(func() bool { return !l.c.isBusy() }) {
			return
		}
	}
	for again := true; again; {
		ctx, stop := context.WithCancel(l.c.life)
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			l.subscribe(ctx)
		}()
		again = l.supervise()
		stop()
		<-stopped
		l.up.Store(false)
	}
}

func (l *listener) subscribe(ctx context.Context) {
	subscription.Listener{
		Channel: l.c.terms.Channel, Also: []string{l.c.revocations}, Shards: &l.shards, PingAfter: pingAfter,
		Idle:    func() bool { return !l.busy() },
		Message: func(message string) { l.c.deliver(message, l.server.Load()) },
		Up: func() {
			server, _ := pause.Within(ctx, func() (*batch.Server, error) { return l.node.Verify(), nil })
			l.server.Store(server)
			l.up.Store(true)
			l.c.nudgeWaiters() // for what was published before now
		},
		Down: func(err error, refused bool) {
			if refused {
				l.c.log.Print(slog.LevelDebug, "cannot subscribe; hand-offs come with the heartbeat", slog.Any("error", err))
				return
			}
			l.node.Doubt()
			if l.up.Swap(false) {
				l.c.nudgeWaiters() // a heartbeat now tells Redis not to pass them over
			}
		},
	}.Keep(ctx, l.node.Client())
}

// supervise keeps the node watched while the client is busy. It returns true if the
// subscription must be made again, since it is not known to be on the node's server.
func (l *listener) supervise() bool {
	lastUsed, swept := time.Now(), time.Now()
	for pause.For(l.c.life, checkEvery) {
		server, now := l.node.Server(), time.Now()
		if l.leaveIf(func() bool {
			if l.used || l.c.isBusy() {
				lastUsed, l.used = now, false
			}
			idle := now.Sub(lastUsed)
			return idle >= idleAfter || idle > 0 && !l.up.Load() || server.Replaced() && server.Latest().Node() != l.node
		}) {
			return false
		}
		if l.busy() {
			l.node.Look()
		}
		if now.Sub(swept) >= idleAfter {
			swept = now
			l.shards.Sweep()
		}
		if l.up.Load() && l.server.Load() != l.node.Server() {
			return true
		}
	}
	return false
}

// leaveIf takes the listener out of use if a condition holds, which runs under the client's mu.
func (l *listener) leaveIf(condition func() bool) bool {
	l.c.mu.Lock()
	defer l.c.mu.Unlock()
	if !condition() {
		return false
	}
	delete(l.c.listeners, l.node)
	return true
}

func (l *listener) busy() bool {
	l.c.mu.Lock()
	defer l.c.mu.Unlock()
	return l.c.isBusy()
}

// isBusy needs mu held.
func (c *Client) isBusy() bool { return len(c.leases)+len(c.acquiring) > 0 }
