package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/reply"
)

// leg says where and how one round trip of a flight goes.
type leg struct {
	node   *Node
	flight *flight

	hops      int     // round trips before this one
	noScripts int     // how many of them met NOSCRIPT
	apart     bool    // each operation has a call of its own
	asking    bool    // follow an ASK redirect
	dials     *uint32 // of the pools, before a resend that has run out of old connections to try
}

// fly runs operations in one round trip, and gives each its result or sends it again.
func (b *Batcher) fly(to leg, ops []*Op) {
	n, grows := to.node, growth(ops)
	n.sent.Add(grows)
	t, err := n.newTrip()
	if err == nil {
		ops = t.admit(ops)
	} else {
		b.fail(n, ops, fmt.Errorf("%w: %w", errNoLook, explainCredentials(n.rdb, err)))
	}
	var refused []refusal
	if err == nil && len(ops) > 0 {
		refused = b.exchange(to, t, ops)
	}
	n.landed.Add(grows)
	if len(refused) > 0 {
		b.resend(to, refused)
	}
}

// admit fails the operations that must not go on this trip, and returns the rest.
func (t *trip) admit(ops []*Op) []*Op {
	var admitted []*Op // nil while that is all of them
	for i, op := range ops {
		var err error
		switch {
		case op.On != nil && op.On != t.server:
			err = ErrOtherServer
		case op.Script.joins && !t.node.proveJoin():
			err = ErrApart
		case op.Script.grows && op.Size >= largeSize && !op.Fetches && !t.node.hasRoom(t.node.batcher.policyOf(op)):
			err = t.node.refuseFull()
		}
		if err != nil {
			if op.Done(Result{Err: err, Server: t.server}); admitted == nil {
				admitted = append(make([]*Op, 0, len(ops)), ops[:i]...)
			}
		} else if admitted != nil {
			admitted = append(admitted, op)
		}
	}
	if admitted == nil {
		return ops
	}
	return admitted
}

// exchange makes the round trip, and returns the calls that are to be sent again.
func (b *Batcher) exchange(to leg, t *trip, ops []*Op) (refused []refusal) {
	n := to.node
	calls := gather(ops, to.apart, n.mayMix)
	ctx, pipe := context.Background(), n.timed(n.rdb, to.flight.slack).Pipeline()
	commands := make([]*command, len(calls))
	sources := sources{known: &b.known, noScripts: to.noScripts}
	for i := range calls {
		if to.asking {
			pipe.Do(ctx, "asking")
		}
		commands[i] = newCommand(conditions{t, &calls[i]}, sources.wanted(calls[i].ops[0].Script))
		_ = pipe.Process(ctx, commands[i]) // only queues it
	}
	confirm := confirmation{trip: t}
	confirm.queue(pipe, ops)
	var l *look
	if t.looks && to.hops == 0 { // last, since go-redis drops a connection only for an error of the first command's
		l = n.newLook()
		_ = pipe.Process(ctx, l.command)
	}
	_, execErr := pipe.Exec(ctx)
	n.note(execErr)
	if l != nil {
		n.learnOnTheWay(l.read(execErr))
	}

	for i, c := range calls {
		err := commands[i].Err()
		if err == nil && commands[i].Val() == nil {
			err = execErr // a hook failed the pipeline without touching its commands
		}
		switch {
		case err == nil:
			if _, ok := b.known.Load(c.ops[0].Script); !ok {
				b.known.Store(c.ops[0].Script, true)
			}
			to.flight.served = true
			t.server.noteHeard(t.sent)
			confirm.deliverAll(c.ops, commands[i].Val())
		case to.hops < maxHops && b.remedy(err, c.ops) != giveUp:
			refused = append(refused, refusal{c.ops, err})
		case !t.written.Load():
			b.fail(n, c.ops, explainCredentials(n.rdb, err))
		default:
			b.fail(n, c.ops, to.explain(err, c, confirm.wait == nil && l == nil && len(calls) == 1))
		}
	}
	confirm.finish()
	return refused
}

// explain adds what else is known about a call's error.
func (to leg) explain(err error, c call, alone bool) error {
	switch {
	case isSizeRefusal(err) && c.size >= largeSize:
		return tooLarge(c.size)
	case redis.HasErrorPrefix(err, "NEARLYFULL"):
		return to.node.refuseFull()
	case isReply(err):
	case isTimeout(err) && to.node.alive():
		to.flight.timedOut = true
		return fmt.Errorf("%w: %w", ErrIsolated, err)
	case c.size > leastSizeLimit && !c.ops[0].Fetches && !isTimeout(err) && maybeApplied(err) && refusesSize(to.node.rdb, c.size):
		return tooLarge(c.size)
	case alone && isFailedWrite(err):
		return fmt.Errorf("%w: %w", errCutShort, err)
	}
	return err
}

func (b *Batcher) fail(n *Node, ops []*Op, err error) {
	if !errors.Is(err, ErrNearlyFull) {
		n.Doubt()
		if b.cluster != nil {
			b.cluster.ReloadState(context.Background())
		} else if n.spread.forget(); isRedirect(err) {
			err = fmt.Errorf("%w: %w", errNotClusterClient, err)
		}
	}
	result := Result{Err: err, MaybeApplied: maybeApplied(err)}
	for _, op := range ops {
		op.Done(result)
	}
}

// deliverAll gives each operation of a call its part of the reply.
func (c *confirmation) deliverAll(ops []*Op, value any) {
	replies, _ := value.([]any)
	for i, op := range ops {
		if len(replies) != len(ops) {
			op.Done(Result{Err: errors.New("the script's reply does not match its call"), MaybeApplied: true})
		} else if message, failed := readFailure(replies[i]); failed {
			op.Done(Result{Err: newScriptError(message)})
		} else {
			c.deliver(op, Result{Reply: replies[i], Sent: c.trip.sent, Server: c.trip.server})
		}
	}
}

// readFailure reads the reply of lua/lib/failure.lua: the word "error", then a message.
func readFailure(value any) (message string, ok bool) {
	r := reply.Read(value)
	if !r.IsText() || r.Text() != "error" {
		return "", false
	}
	return r.Text(), r.Err() == nil
}
