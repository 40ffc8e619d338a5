// Package subscription keeps a Pub/Sub subscription alive. Messages are lost
// whenever it is down, so they can only be hints.
package subscription

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
)

const (
	answerWait  = 3 * time.Second  // for a subscription's confirmation, and a ping's
	refusedWait = 30 * time.Second // before asking again for what Redis refused
)

// Listener is what to subscribe to, and whom to tell. Its functions are called
// on the goroutine of Keep.
type Listener struct {
	Channel string
	// Also are more channels, which share the connection that Channel chooses.
	Also []string
	// Shards, if set, are a Cluster node's shard channels.
	Shards *Shards
	// Idle, if set, reports whether to leave a silent connection untested.
	Idle func() bool
	// PingAfter is how long the connection may be silent before it is tested.
	PingAfter time.Duration
	// Up is called for each new subscription. Earlier messages are lost.
	Up func()
	// Down is called when a subscription, or an attempt at one, has failed.
	// Waiting will not cure a refusal, such as a missing right.
	Down    func(err error, refused bool)
	Message func(payload string)
}

// Keep subscribes, and again after each failure, until ctx ends.
func (l Listener) Keep(ctx context.Context, rdb redis.UniversalClient) {
	backoff := pause.Backoff{First: 10 * time.Millisecond, Max: time.Second}
	for failures := 1; ; failures++ {
		wasUp, err := l.receive(ctx, rdb)
		if ctx.Err() != nil {
			return
		}
		if wasUp {
			failures = 1
		}
		if err == nil { // it has waited out a refusal
			continue
		}
		wait, refused := backoff.After(failures), !batch.Transient(err)
		if refused {
			wait = pause.Jitter(refusedWait)
		}
		l.Down(err, refused)
		if !pause.For(ctx, wait) {
			return
		}
	}
}

// receive passes on the messages of one connection, until it fails.
func (l Listener) receive(ctx context.Context, rdb redis.UniversalClient) (wasUp bool, err error) {
	sub := rdb.Subscribe(ctx, append([]string{l.Channel}, l.Also...)...) // a failure shows in the first read
	defer sub.Close()
	defer l.Shards.attach(nil)
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })() // a context does not interrupt a read

	for answerDue := true; ; {
		patience := l.PingAfter
		if answerDue {
			patience = answerWait
		}
		received, err := sub.ReceiveTimeout(ctx, patience)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && !answerDue:
			if l.Idle != nil && l.Idle() {
				continue
			}
			if err := sub.Ping(ctx); err != nil {
				return wasUp, err
			}
			answerDue = true
			continue
		case wasUp && (redis.IsPermissionError(err) || isMoved(err)): // of a ping, or a shard channel
		case !wasUp && isRefusal(err):
			l.Down(err, true)
			return false, awaitBreak(ctx, sub)
		case err != nil:
			return wasUp, err
		}
		answerDue = false
		switch m := received.(type) {
		case *redis.Subscription:
			if !wasUp && m.Count > len(l.Also) {
				wasUp = true
				l.Shards.attach(sub)
				l.Up()
			}
		case *redis.Message:
			l.Message(m.Payload)
		}
	}
}

// awaitBreak keeps a connection that may not subscribe, since its breaking is news too.
// It returns nil when it is time to ask again.
func awaitBreak(ctx context.Context, sub *redis.PubSub) error {
	_, err := sub.ReceiveTimeout(ctx, pause.Jitter(refusedWait))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}

func isRefusal(err error) bool {
	_, replied := errors.AsType[redis.Error](err)
	return replied && !batch.Transient(err)
}

func isMoved(err error) bool {
	_, moved := redis.IsMovedError(err)
	return moved
}
