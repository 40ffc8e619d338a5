// Package batch runs Lua operations on Redis, many to a round trip.
//
//	Submit ─► Node (one address) ─► lane (one rank and size) ─► flight (one round trip) ─► Op.Done
//
// It keeps five rules:
//
//  1. Names share a script only if they were seen to share a server (spread.go).
//  2. An error that it does not know proves nothing (errors.go). Nothing is sent
//     twice unless Redis said that it did not run the first copy, so a Result
//     can say for sure when an operation was not applied. Retrying is the
//     caller's business.
//  3. A connection that is read-only (resend.go) or silent (link.go) is dropped.
//  4. The link and Redis set the pace, and nothing waits behind work of a lower
//     rank or a larger size (lane.go).
//  5. A Result says which Server it came from. No script runs on one that the
//     client has yet to look at, if a new connection led to it (node.go).
//
// Flights are pipelines, which go-redis serves from a pool of their own while
// that has room, so a user's commands do not take the connections that renewals
// need. A Batcher needs no closing: its goroutines end with their calls.
package batch

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/notify"
	"github.com/fencepost/fencepost/internal/pause"
)

// Op is one operation of a script. It is submitted once, and neither it nor
// its arguments may change afterwards: a flight can outlive its caller.
type Op struct {
	Script *Script
	// Shared are the script's own arguments. Only operations that have the
	// same ones share a call.
	Shared []string
	Keys   []string // of one name
	Args   []any
	// Size is the bytes that the operation carries, if they matter: in its
	// arguments, or with Fetches in its reply.
	Size    int
	Fetches bool
	// Confirm asks for the replicas' acknowledgement. That proves something
	// only if the operation wrote.
	Confirm bool
	// Policy, if set, stands in for the Batcher's.
	Policy *Policy
	// On, if set, is the only server that may run the operation.
	On   *Server
	Rank Rank
	// Due orders the Urgent operations: the earliest goes first.
	Due time.Time
	// Made is when it was made, if the caller has just read the clock. Submit sets it otherwise.
	Made time.Time
	// Done receives the result, once, on a goroutine of the Batcher's: it must not block.
	Done func(Result)
	// Overdue, if set, is for a caller that cannot wait out a flight's timeouts on
	// top of its wait for that flight. It may get one failure, and Done is called all the same.
	Overdue func(Result)

	claimed atomic.Bool // by a flight, or by Withdraw
}

// Rank says which operations have a lane of their own.
type Rank uint8

// The ranks.
const (
	Normal Rank = iota
	// Urgent is for renewals.
	Urgent
	// Background is for what comes by the thousand and can wait, such as heartbeats.
	Background
	// Confirmed is for what waits for replicas, among calls that do not.
	Confirmed
)

// Withdraw takes back an operation that has not left yet. If it reports true,
// Redis never sees the operation and Done is not called.
func (op *Op) Withdraw() bool { return op.claim() }

// claim reports true once, to whoever then answers for the operation.
func (op *Op) claim() bool { return op.claimed.CompareAndSwap(false, true) }

// Queued reports whether a submitted operation is still waiting for a flight.
func (op *Op) Queued() bool { return !op.claimed.Load() }

// Result is what became of an Op.
type Result struct {
	// Reply is for package reply to read, when Err is nil.
	Reply any
	Err   error
	// Sent is set with a Reply. Redis got the operation no earlier.
	Sent time.Time
	// Server is set with a Reply, and with ErrOtherServer.
	Server *Server
	// MaybeApplied is set with an Err that leaves open whether the operation
	// ran, or will still run. With a Reply from Do, it says that an earlier copy did.
	MaybeApplied bool
	// Unconfirmed is set with a Reply when Confirm was asked for and too few
	// replicas answered. The master has applied the operation.
	Unconfirmed error
}

// Options configures a Batcher.
type Options struct {
	Policy
	Probe Probe
	Log   *notify.Log // may be nil
	// OnChange, if set, is told what the watch finds, on a goroutine of the Batcher's.
	OnChange func(Change)
}

// Policy is how far operations go to keep their data.
type Policy struct {
	Replicas      int  // that must have an operation with Confirm
	AutoReplicas  bool // and so must those that are keeping up (S9)
	AllowEviction bool
	KeysExpire    bool // so even a volatile-* policy can evict them
}

// DataPolicy is for a public Replicas option for data, which is 0 if it is unset, and negative for none.
func DataPolicy(replicas int, allowEviction bool) Policy {
	return Policy{Replicas: max(replicas, 0), AutoReplicas: replicas == 0, AllowEviction: allowEviction}
}

// And returns the policy that keeps both.
func (p Policy) And(q Policy) Policy {
	return Policy{max(p.Replicas, q.Replicas), p.AutoReplicas || q.AutoReplicas, p.AllowEviction && q.AllowEviction, p.KeysExpire || q.KeysExpire}
}

func (b *Batcher) policyOf(op *Op) Policy {
	if op.Policy != nil {
		return *op.Policy
	}
	return b.opts.Policy
}

func (b *Batcher) replicasFor(op *Op) (n int, auto bool) {
	if !op.Confirm {
		return 0, false
	}
	p := b.policyOf(op)
	return p.Replicas, p.AutoReplicas
}

// Batcher sends operations to one Redis. Two Batchers never wait for each other.
type Batcher struct {
	opts    Options
	rdb     redis.UniversalClient
	cluster clusterClient // nil on one server or Sentinel

	entry    *link    // to the one server, or on Cluster the one that sorts operations by node
	nodes    sync.Map // a Cluster node's *redis.Client to its *Node
	unmapped *Node    // on Cluster, for ASK redirects to a node that the client's map lacks
	only     *Node    // outside a Cluster

	// The scripts that Redis has run. Others go as source, which saves a round trip.
	known sync.Map
}

// New returns a Batcher that borrows rdb. It does no I/O.
func New(rdb redis.UniversalClient, opts Options) (*Batcher, error) {
	if err := checkClient(rdb, opts.Replicas); err != nil {
		return nil, err
	}
	b := &Batcher{opts: opts, rdb: rdb}
	if cluster, ok := rdb.(clusterClient); ok {
		b.cluster, b.entry = cluster, newLink(defaultPatience, b.route, func(int) {})
		b.entry.routes = true
		b.unmapped = b.newNode(rdb)
		b.unmapped.server, b.unmapped.blind, b.unmapped.blindFor = &Server{node: b.unmapped}, 1, math.MaxInt64
		b.unmapped.asked = time.Now()
	} else {
		b.only = b.newNode(rdb)
		b.only.spread, b.entry = &spread{rdb: rdb, probe: opts.Probe}, b.only.link
	}
	return b, nil
}

// Submit queues an operation and returns at once.
func (b *Batcher) Submit(op *Op) {
	if op.Made.IsZero() {
		op.Made = time.Now()
	}
	b.entry.add(op)
}

// Together sends the ordinary operations that submit submits in one flight to each server,
// with any that others submit meanwhile. submit must not block.
func (b *Batcher) Together(submit func()) {
	b.entry.normal.hold(1)
	defer b.entry.normal.hold(-1)
	submit()
}

// While a Cluster slot moves, Redis answers TRYAGAIN, and runs nothing, to a
// script whose keys are not all on one node.
const (
	migrationWait  = 5 * time.Second
	migrationPause = 20 * time.Millisecond
)

// errUnmapped is a redirect that the cluster's map has yet to catch up with. The operation did not run.
var errUnmapped = errors.New("the slot is moving to a node that is not known as a master yet")

func slotIsMoving(err error) bool {
	return err != nil && (redis.IsTryAgainError(err) || errors.Is(err, errUnmapped))
}

// maxRepeats bounds the copies that Do sends of a write whose master went while it waited for replicas.
const maxRepeats = 3

// Do runs an operation, whose Done it ignores, and waits for the result. It waits
// out a slot's move, and with AutoReplicas follows a failover by repeating a
// write that the old master could not confirm. When ctx ends it returns at once,
// with the context's error.
func (b *Batcher) Do(ctx context.Context, op *Op) Result {
	for began, repeats := time.Now(), 0; ; pause.For(ctx, migrationPause) {
		r := b.try(ctx, &Op{
			Script: op.Script, Shared: op.Shared, Keys: op.Keys, Args: op.Args, Size: op.Size, Fetches: op.Fetches,
			Confirm: op.Confirm, Policy: op.Policy, Rank: op.Rank,
		})
		r.MaybeApplied = r.MaybeApplied || repeats > 0
		n, auto := b.replicasFor(op)
		mayRepeat := auto && n == 0 && repeats < maxRepeats
		repeatFailed := repeats > 0 && r.Err != nil && ctx.Err() == nil && Transient(r.Err)
		switch {
		case mayRepeat && (r.Unconfirmed != nil || repeatFailed):
			repeats++
		case slotIsMoving(r.Err) && time.Since(began) <= migrationWait:
		default:
			return r
		}
	}
}

func (b *Batcher) try(ctx context.Context, op *Op) Result {
	if err := ctx.Err(); err != nil {
		return Result{Err: err}
	}
	done := make(chan Result, 2)
	op.Done = func(r Result) { done <- r }
	op.Overdue = op.Done
	b.Submit(op)
	select {
	case r := <-done:
		return r
	case <-ctx.Done():
		return Result{Err: ctx.Err(), MaybeApplied: !op.Withdraw()}
	}
}
