package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/reply"
)

// The words that lua/fleet takes and gives.
const (
	replyOK        = "ok"
	replyStale     = "stale"
	replyStarted   = "started"
	replyParked    = "parked"
	replyAbsent    = "absent"
	replyWaiting   = "waiting"
	replyGone      = "gone"
	replyAdded     = "added"
	replyCancelled = "cancelled"
	replyRemoved   = "removed"

	workerNew, workerIdle, workerAway = "new", "idle", "away"

	// runMark starts a run's id. The format has it for a run whose alarm counts.
	runMark = "~"
	// checkPrefix starts a message to the worker that is running a name.
	checkPrefix = "~"

	outcomeFinished    = "finished"
	outcomeSlept       = "slept"
	outcomeFailed      = "failed"
	outcomeInterrupted = "interrupted"
)

var (
	addScript      = batch.ForOne("fleet/add").Growing()
	claimScript    = batch.ForOne("fleet/claim")
	postponeScript = batch.ForOne("fleet/postpone")
	startScript    = batch.ForOne("fleet/start")
	checkScript    = batch.ForOne("fleet/check")
	reportScript   = batch.ForOne("fleet/report")
	restoreScript  = batch.ForOne("fleet/restore")
	retryScript    = batch.ForOne("fleet/retry")
	removeScript   = batch.ForOne("fleet/remove")
	inspectScript  = batch.ForOne("fleet/inspect")
	listScript     = batch.ForOne("fleet/list")
	statsScript    = batch.ForOne("fleet/stats")
	auditScript    = batch.ForOne("fleet/audit")
	rebuildScript  = batch.ForOne("fleet/rebuild")
	advanceScript  = batch.ForOne("fleet/advance")
	workedScript   = batch.ForOne("fleet/worked")
)

// The kinds of key that show that a fleet exists.
const namesKind, workedKind = "fleet", "worked"

// page bounds the names in one operation, since Redis runs one script at a
// time and renewals wait behind it.
const page = 100

// scanPage does the same for operations that do little to each name.
const scanPage = 500

// errBadReply marks a reply that cannot be read, which is no outage.
var errBadReply = errors.New("the script's reply is not understood")

// set turns calls into the arguments of lua/fleet, and its replies into results:
// one method an operation, and one try each. The scripts' headers give both.
type set struct {
	batcher   *batch.Batcher
	keys      []string // names, due, alarms and idle
	reasons   string   // starts the key of the reasons for each name's cancels
	lines     string   // starts the key of each permit's line
	workedKey string
	channel   string
	answered  atomic.Pointer[batch.Server] // the last to do so
}

func newSet(rdb redis.UniversalClient, prefix, name string, opts batch.Options) (*set, error) {
	opts.Probe.Prefix = prefix
	batcher, err := batch.New(rdb, opts)
	if err != nil {
		return nil, err
	}
	return &set{
		batcher:   batcher,
		keys:      []string{keys.New(prefix, namesKind).Key(name), keys.New(prefix, "due").Key(name), keys.New(prefix, "alarms").Key(name), keys.New(prefix, "idle").Key(name)},
		lines:     keys.New(prefix, "line").Key(name) + ":",
		reasons:   keys.New(prefix, "cancelled").Key(name) + ":",
		workedKey: keys.New(prefix, workedKind).Key(name),
		channel:   keys.Channel(prefix, "fleet:"+name),
	}, nil
}

// record is an Entry with the stamp that guards changes to it.
type record struct {
	Entry
	stamp string
}

// runID identifies a run to the set.
type runID struct {
	name  string
	stamp string // as claimed
	run   string // random
	token int64
}

func newID() string { return rand.Text()[:16] }

// newWorkerID has the length that lua/fleet/lib/workers.lua reads from a run's id.
func newWorkerID() string { return rand.Text()[:8] }

// channelOf returns a worker's own channel.
func (s *set) channelOf(worker string) string { return s.keys[3] + ":" + worker }

// keysAnd returns the set's keys, and more.
func (s *set) keysAnd(more ...string) []string { return slices.Concat(s.keys, more) }

// call runs a script, and gives read its reply.
func (s *set) call(ctx context.Context, script *batch.Script, keys []string, args []any, read func(*reply.Reader)) error {
	_, err := s.callOn(ctx, script, keys, args, read)
	return err
}

// callOn is call, and also returns the server that answered.
func (s *set) callOn(ctx context.Context, script *batch.Script, keys []string, args []any, read func(*reply.Reader)) (*batch.Server, error) {
	op := &batch.Op{Script: script, Keys: keys, Args: args}
	if script == addScript {
		op.Size = len(args) << 8 // keeps a batch of them to a few pages
	}
	if script == addScript || script == removeScript || script == retryScript { // what a caller is told is done (S9)
		op.Confirm, op.Rank = true, batch.Confirmed
	}
	result := s.batcher.Do(ctx, op)
	if script == addScript && result.Err != nil && result.MaybeApplied && ctx.Err() == nil { // as when a failover cuts its connection
		result = s.batcher.Do(ctx, op)
	}
	if err := cmp.Or(result.Err, result.Unconfirmed); err != nil {
		return nil, err
	}
	s.answered.Store(result.Server)
	r := reply.Read(result.Reply)
	if read(&r); r.Err() != nil {
		return nil, kindError{errBadReply, r.Err()}
	}
	return result.Server, nil
}

// change runs a script that answers "ok" or "stale", and reports which.
func (s *set) change(ctx context.Context, script *batch.Script, keys []string, args ...any) (ok bool, err error) {
	err = s.call(ctx, script, keys, args, func(r *reply.Reader) { ok = readWord(r, replyOK, replyStale) == replyOK })
	return ok, err
}

// readWord reads one of the known words.
func readWord(r *reply.Reader, known ...string) string {
	word := r.Text()
	if !slices.Contains(known, word) {
		r.Reject()
	}
	return word
}

func readDuration(r *reply.Reader) time.Duration { return time.Duration(r.Int()) * time.Microsecond }

// readRecord reads what lua/fleet/lib/describe.lua makes.
func readRecord(r *reply.Reader) (rec record) {
	r.Array(func(r *reply.Reader) {
		rec.Name, rec.State, rec.stamp = r.Text(), parseState(r.Text()), r.Text()
		rec.Token, rec.Attempts, rec.Again = r.Int(), int(r.Int()), r.Bool()
		rec.Age = readDuration(r)
		if due := readDuration(r); rec.State == Waiting || rec.State == Sleeping {
			rec.DueIn = due
		}
		rec.LastError = r.Text()
	})
	return rec
}

func readRecords(r *reply.Reader) (records []record) {
	r.Array(func(r *reply.Reader) {
		for r.More() {
			records = append(records, readRecord(r))
		}
	})
	return records
}

func appendNames(args []any, names []string) []any {
	for _, name := range names {
		args = append(args, name)
	}
	return args
}

// micros rounds a wait up, so that nothing wakes early.
func micros(wait time.Duration) int64 {
	return (min(max(wait, 0), longestSleep) + time.Microsecond - 1).Microseconds()
}

// add returns those of the names that are parked.
func (s *set) add(ctx context.Context, wait time.Duration, names []string) (parked []string, err error) {
	err = s.call(ctx, addScript, s.keys, appendNames([]any{s.channel, newID(), micros(wait)}, names), func(r *reply.Reader) {
		r.Array(func(r *reply.Reader) {
			for r.More() {
				parked = append(parked, r.Text())
			}
		})
	})
	return parked, err
}

// claimRequest is what a worker asks for, and says of itself.
type claimRequest struct {
	worker string
	state  string // workerNew, workerIdle or workerAway
	room   int
	hide   time.Duration
	skip   []string
}

type claimReply struct {
	records  []record
	next     time.Duration // until this worker should look again, or less than zero
	restored int           // records that Redis had lost
}

func (s *set) claim(ctx context.Context, c claimRequest, opts *Options) (got claimReply, err error) {
	args := []any{
		s.channel, newID(), c.room, micros(c.hide), micros(opts.takeoverCost()),
		c.worker, c.state, micros(2 * opts.slowPoll()), micros(mathrand.N(opts.slowPoll())),
	}
	err = s.call(ctx, claimScript, s.keysAnd(s.workedKey), appendNames(args, c.skip), func(r *reply.Reader) {
		got.next, got.restored, got.records = readDuration(r), int(r.Int()), readRecords(r)
	})
	return got, err
}

// postpone takes a stamp or a run's id as proof, and reports whether it held.
func (s *set) postpone(ctx context.Context, name, proof string, after time.Duration) (bool, error) {
	return s.change(ctx, postponeScript, s.keys, s.channel, name, proof, micros(after))
}

// startReply is the answer to a start.
type startReply struct {
	word      string
	failures  int
	lastError string // when parked
	server    *batch.Server
}

func (s *set) start(ctx context.Context, t runID, after time.Duration, opts *Options) (a startReply, err error) {
	args := []any{s.channel, t.name, t.stamp, t.run, t.token, micros(after), opts.MaxAttempts, micros(opts.takeoverCost())}
	a.server, err = s.callOn(ctx, startScript, s.keysAnd(s.workedKey, s.reasons+t.name), args, func(r *reply.Reader) {
		switch a.word = readWord(r, replyStarted, replyParked, replyStale); a.word {
		case replyStarted:
			a.failures = int(r.Int())
		case replyParked:
			a.failures, a.lastError = int(r.Int()), r.Text()
		}
	})
	return a, err
}

// runReply is what the set says to a run.
type runReply struct {
	word   string
	reason string        // when cancelled
	server *batch.Server // of a check
}

// isMissing reports whether the set does not record the run, and gives no reason.
func (n runReply) isMissing() bool { return n.word == replyStale || n.word == replyAbsent }

func readRunReply(r *reply.Reader, known ...string) (n runReply) {
	if n.word = readWord(r, known...); n.word == replyCancelled {
		n.reason = r.Text()
	}
	return n
}

func (s *set) check(ctx context.Context, t runID, after time.Duration, progressed bool) (n runReply, err error) {
	args := []any{s.channel, t.name, t.run, micros(after), progressed}
	n.server, err = s.callOn(ctx, checkScript, s.keysAnd(s.reasons+t.name), args, func(r *reply.Reader) {
		n = readRunReply(r, replyOK, replyAdded, replyCancelled, replyRemoved, replyStale)
	})
	return n, err
}

func (s *set) restore(ctx context.Context, t runID, after time.Duration, failures int, added bool) (*batch.Server, error) {
	args := []any{s.channel, t.name, t.run, t.token, micros(after), failures, added}
	return s.callOn(ctx, restoreScript, s.keysAnd(s.reasons+t.name), args, func(r *reply.Reader) { readWord(r, replyOK) })
}

// result is how a run ended.
type result struct {
	outcome    string
	wait       time.Duration // to sleep or back off
	text       string        // replaces the last error, unless it is empty
	progressed bool
	permit     string // in whose line to sleep, if any
	final      bool   // park the name, whatever attempts it has left
}

func (s *set) report(ctx context.Context, t runID, v result, maxAttempts int) (n runReply, err error) {
	if v.final {
		maxAttempts = 1
	}
	args := []any{s.channel, t.name, t.stamp, t.run, t.token, v.outcome, micros(v.wait), maxAttempts, v.text, v.progressed}
	keys := s.keysAnd(s.reasons + t.name)
	if v.permit != "" {
		keys = append(keys, s.lines+v.permit)
	}
	err = s.call(ctx, reportScript, keys, args, func(r *reply.Reader) {
		n = readRunReply(r, replyGone, replyWaiting, replyParked, replyCancelled, replyRemoved, replyAbsent, replyStale)
	})
	return n, err
}

func (s *set) retry(ctx context.Context, rec record) (bool, error) {
	return s.change(ctx, retryScript, s.keys, s.channel, rec.Name, rec.stamp, newID())
}

func (s *set) remove(ctx context.Context, rec record) (bool, error) {
	return s.change(ctx, removeScript, s.keysAnd(s.reasons+rec.Name), s.channel, rec.Name, rec.stamp)
}

func (s *set) cancel(ctx context.Context, rec record, reason string) (bool, error) {
	return s.change(ctx, removeScript, s.keysAnd(s.reasons+rec.Name), s.channel, rec.Name, rec.stamp, reason)
}

func (s *set) inspect(ctx context.Context, name string) (rec record, err error) {
	found := false
	err = s.call(ctx, inspectScript, s.keys, []any{name}, func(r *reply.Reader) {
		if found = readWord(r, replyOK, replyAbsent) == replyOK; found {
			rec = readRecord(r)
		}
	})
	if err != nil || !found {
		return record{}, cmp.Or(err, ErrNotFound)
	}
	return rec, nil
}

func (s *set) list(ctx context.Context, cursor string) (records []record, next string, err error) {
	err = s.call(ctx, listScript, s.keys, []any{cursor, scanPage}, func(r *reply.Reader) { next, records = r.Text(), readRecords(r) })
	return records, next, err
}

func (s *set) stats(ctx context.Context) (stats Stats, err error) {
	err = s.call(ctx, statsScript, s.keys, nil, func(r *reply.Reader) {
		stats = Stats{Waiting: int(r.Int()), Running: int(r.Int()), Parked: int(r.Int()), Sleeping: int(r.Int()), Lag: readDuration(r)}
	})
	if err != nil {
		return Stats{}, err
	}
	return stats, nil
}

// advance reports whether it must be called again.
func (s *set) advance(ctx context.Context, permit, name string) (again bool, err error) {
	err = s.call(ctx, advanceScript, s.keysAnd(s.lines+permit), []any{s.channel, name, newID()}, func(r *reply.Reader) { again = r.Bool() })
	return again, err
}

type auditReply struct {
	at                            int64
	forgotten, stranded, anySound bool
}

func (s *set) audit(ctx context.Context, keep time.Duration, last int64, soundFor time.Duration) (found auditReply, err error) {
	err = s.call(ctx, auditScript, s.keysAnd(s.workedKey), []any{keep.Milliseconds(), last, micros(soundFor)}, func(r *reply.Reader) {
		found = auditReply{at: r.Int(), forgotten: r.Bool(), stranded: r.Bool(), anySound: r.Bool()}
	})
	return found, err
}

func (s *set) rebuild(ctx context.Context, cursor string) (next string, mended int, err error) {
	err = s.call(ctx, rebuildScript, s.keys, []any{s.channel, cursor, scanPage}, func(r *reply.Reader) { next, mended = r.Text(), int(r.Int()) })
	return next, mended, err
}

func (s *set) worked(ctx context.Context) (worked bool, err error) {
	err = s.call(ctx, workedScript, []string{s.keys[0], s.workedKey}, nil, func(r *reply.Reader) { worked = r.Bool() })
	return worked, err
}
