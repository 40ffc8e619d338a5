package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/reply"
)

const confirmWait = time.Second

// leg says where and how one round trip of a flight goes.
type leg struct {
	node   redis.UniversalClient
	link   *link
	flight *flight

	hops      int     // round trips before this one
	noScripts int     // how many of them met NOSCRIPT
	apart     bool    // each operation has a call of its own
	asking    bool    // follow an ASK redirect
	dials     *uint32 // of the pools, before a resend that has run out of old connections to try
}

// mayMix reports whether different names may share a script. On Cluster they
// would need one slot, which is too rare to look for.
func (b *Batcher) mayMix() bool { return b.spread != nil && b.spread.oneServer() }

// fly runs operations in one round trip, and gives each its result or sends it again.
func (b *Batcher) fly(to leg, ops []*Op) {
	var calls []call
	if to.apart {
		for alone := range slices.Chunk(ops, 1) {
			calls = append(calls, call{ops: alone, size: alone[0].Size})
		}
	} else {
		calls = gather(ops, b.mayMix)
	}

	ctx, pipe := context.Background(), to.link.timed(to.node, to.flight.slack).Pipeline()
	commands := make([]*command, len(calls))
	sources := sources{known: &b.known, noScripts: to.noScripts}
	for i, c := range calls {
		if to.asking {
			pipe.Do(ctx, "asking")
		}
		commands[i] = newCommand(c, sources.wanted(c.ops[0].Script), b.mayMix)
		_ = pipe.Process(ctx, commands[i]) // only queues it
	}
	var wait *redis.Cmd
	if b.opts.Replicas > 0 && slices.ContainsFunc(ops, wantsConfirm) {
		// WAIT covers only its own connection's writes, so it rides in this pipeline.
		wait = pipe.Do(ctx, "wait", b.opts.Replicas, waitMillis(to.node))
	}
	sent := time.Now()
	_, execErr := pipe.Exec(ctx)
	to.link.note(execErr)
	unconfirmed := b.shortfall(wait)

	var refused []refusal
	lacksCredentials := execErr != nil && !commands[0].read.Load() && providerFails(to.node, execErr)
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
			deliver(c.ops, commands[i].Val(), sent, unconfirmed)
		case to.hops < maxHops && b.remedy(err, c.ops) != giveUp:
			refused = append(refused, refusal{c.ops, err})
		case lacksCredentials:
			b.fail(c.ops, fmt.Errorf("%w: %w", errNoCredentials, err))
		default:
			b.fail(c.ops, to.explain(err, c, wait == nil && len(calls) == 1))
		}
	}
	if len(refused) > 0 {
		b.resend(to, refused)
	}
}

// explain adds what else is known about a call's error.
func (to leg) explain(err error, c call, alone bool) error {
	switch {
	case isSizeRefusal(err) && c.size >= largeSize:
		return tooLarge(c.size)
	case isReply(err):
	case isTimeout(err) && to.link.alive():
		to.flight.timedOut = true
		return fmt.Errorf("%w: %w", ErrIsolated, err)
	case c.size > leastSizeLimit && !c.ops[0].Fetches && !isTimeout(err) && maybeApplied(err) && refusesSize(to.node, c.size):
		return tooLarge(c.size)
	case alone && isFailedWrite(err):
		return fmt.Errorf("%w: %w", errCutShort, err)
	}
	return err
}

func wantsConfirm(op *Op) bool { return op.Confirm }

// waitMillis keeps WAIT's timeout well below the client's read timeout.
func waitMillis(node redis.UniversalClient) int64 {
	wait := confirmWait
	if o := optionsOf(node); o != nil && o.ReadTimeout > 0 {
		wait = min(wait, o.ReadTimeout/2)
	}
	return max(wait.Milliseconds(), 1) // 0 would wait for ever
}

func (b *Batcher) shortfall(wait *redis.Cmd) error {
	if wait == nil {
		return nil
	}
	n, err := wait.Int()
	switch {
	case err != nil:
		return fmt.Errorf("waiting for replicas: %w", err)
	case b.spread != nil && b.spread.silentProxy():
		return fmt.Errorf("WAIT has no key, so its answer may be another server's: %w", ErrSharded)
	case n < b.opts.Replicas:
		return fmt.Errorf("too few replicas acknowledged: %d of %d", n, b.opts.Replicas)
	}
	return nil
}

func (b *Batcher) fail(ops []*Op, err error) {
	if b.cluster != nil {
		b.cluster.ReloadState(context.Background())
	} else if b.spread.forget(); isRedirect(err) {
		err = fmt.Errorf("%w: %w", errNotClusterClient, err)
	}
	result := Result{Err: err, MaybeApplied: maybeApplied(err)}
	for _, op := range ops {
		op.Done(result)
	}
}

func deliver(ops []*Op, value any, sent time.Time, unconfirmed error) {
	replies, _ := value.([]any)
	for i, op := range ops {
		if len(replies) != len(ops) {
			op.Done(Result{Err: errors.New("the script's reply does not match its call"), MaybeApplied: true})
			continue
		}
		result := Result{Reply: replies[i], Sent: sent}
		if message, failed := readFailure(replies[i]); failed {
			result = Result{Err: newScriptError(message)}
		} else if op.Confirm {
			result.Unconfirmed = unconfirmed
		}
		op.Done(result)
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
