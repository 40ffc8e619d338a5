package batch

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	largeSize = 64 << 10
	hugeSize  = 1 << 20 // travels alone

	// defaultPatience is go-redis's read timeout, for a client that has none or hides it.
	defaultPatience = 5 * time.Second
	maxCheckEvery   = time.Second
	maxPings        = 64
)

// link is the lanes to one server, and a timer on its silence.
//
// A server that answers nothing is down, or is busy with a large transfer, or
// the open connections to it are dead, as when a load balancer has dropped them.
// The link tells these apart with pings. If one goes unanswered it pings on
// every idle connection and a new one, so that go-redis drops the dead together.
type link struct {
	urgent, normal, confirmed, background, large, huge lane

	routes   bool // its flights only sort operations among other links
	patience time.Duration
	fly      func(*link, *flight)
	onQuiet  func(checks int) // called at each check, from 1, that finds nothing heard

	mu          sync.Mutex
	inAir       int
	heardAt     time.Time
	quietSince  time.Time // the later of that, and when it began to expect an answer
	quietChecks int
	failed      bool // a round trip has, since the last answer
	timing      bool
	timer       *time.Timer
}

func newLink(patience time.Duration, fly func(*link, *flight), onQuiet func(int)) *link {
	k := &link{patience: patience, fly: fly, onQuiet: onQuiet}
	k.urgent.slots, k.normal.slots, k.background.slots, k.large.slots, k.huge.slots = 4, 8, 2, 8, 4
	k.urgent.queue.byDue, k.large.bulky, k.huge.bulky = true, true, true
	k.confirmed.slots, k.background.gentle = 8, true
	for _, l := range k.lanes() {
		l.link, l.window, l.slack = k, firstWindow, 1
	}
	return k
}

func (k *link) lanes() []*lane {
	return []*lane{&k.urgent, &k.normal, &k.confirmed, &k.background, &k.large, &k.huge}
}

// newNode returns a node whose link flies to it.
func (b *Batcher) newNode(rdb redis.UniversalClient) *Node {
	n := &Node{batcher: b, rdb: rdb}
	patience := defaultPatience
	if o := optionsOf(rdb); o != nil && o.ReadTimeout > 0 {
		patience = o.ReadTimeout
	}
	fly := func(_ *link, f *flight) { b.fly(leg{node: n, flight: f}, f.ops) }
	n.link = newLink(patience, fly, func(checks int) {
		if b.cluster != nil {
			b.cluster.ReloadState(context.Background()) // the node may have been failed over
		}
		pings := 1
		if checks == 2 {
			pings = min(poolsOf(rdb).idle+1, maxPings)
		}
		for i := 0; i < pings && checks <= 3; i++ { // after that, flights that time out do the asking
			go b.ping(rdb, n.link)
		}
	})
	return n
}

// timed gives a client a timeout if it has none, since only that drops a silent
// connection, and a longer one once a bulky flight has needed it.
func (k *link) timed(node redis.UniversalClient, slack int) redis.UniversalClient {
	if server, ok := node.(*redis.Client); ok {
		if own := server.Options().ReadTimeout; own == 0 || own > 0 && slack > 1 { // below 0, its connections take no deadline
			return server.WithTimeout(k.patience * time.Duration(max(slack, 1)))
		}
	}
	return node
}

// ping uses a command that every proxy passes on, and the least ACL allows.
func (b *Batcher) ping(node redis.UniversalClient, k *link) {
	ctx, pipe := context.Background(), k.timed(node, 1).Pipeline()
	cmd := &command{Cmd: redis.NewCmd(ctx, "hlen", b.opts.Probe.key("ping"))}
	_ = pipe.Process(ctx, cmd) // only queues it
	_, err := pipe.Exec(ctx)
	k.note(err)
}

func (k *link) add(op *Op) {
	switch {
	case op.Size >= hugeSize:
		k.huge.add(op)
	case op.Size >= largeSize:
		k.large.add(op)
	case op.Rank == Urgent:
		k.urgent.add(op)
	case op.Rank == Confirmed:
		k.confirmed.add(op)
	case op.Rank == Background:
		k.background.add(op)
	default:
		k.normal.add(op)
	}
}

// carry flies a flight under the timer.
func (k *link) carry(f *flight) {
	k.mu.Lock()
	if k.inAir++; k.quietSince.IsZero() {
		k.quietSince = f.left
	}
	if !k.timing {
		k.timing = true
		k.checkLater()
	}
	k.mu.Unlock()

	k.fly(k, f)

	k.mu.Lock()
	defer k.mu.Unlock()
	if k.inAir--; k.inAir == 0 && k.heardAt.After(f.left) {
		k.quietSince = time.Time{}
	}
}

// note takes the end of a round trip. An error reply is an answer too.
func (k *link) note(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failed = err != nil && !isReply(err); k.failed {
		return
	}
	k.heardAt, k.quietChecks = time.Now(), 0
	if k.quietSince = k.heardAt; k.inAir == 0 {
		k.quietSince = time.Time{}
	}
}

// alive reports whether the server has answered lately.
func (k *link) alive() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Since(k.heardAt) < k.patience*3/4
}

func (k *link) checkEvery() time.Duration { return min(k.patience/5, maxCheckEvery) }

func (k *link) checkLater() {
	if k.timer == nil {
		k.timer = time.AfterFunc(k.checkEvery(), k.check)
	} else {
		k.timer.Reset(k.checkEvery())
	}
}

// check runs while anything is in the air. It gives an operation its deadline:
// as long a silence as a flight of its own would have been allowed.
func (k *link) check() {
	now := time.Now()
	k.mu.Lock()
	if k.timing = k.inAir > 0; !k.timing {
		k.quietSince, k.quietChecks = time.Time{}, 0
		k.mu.Unlock()
		return
	}
	k.checkLater()
	quiet := now.Sub(k.quietSince)
	if quiet >= k.checkEvery() {
		k.quietChecks++
	}
	checks, allowed := k.quietChecks, k.patience
	if !k.failed { // making a connection takes several round trips, each with its own timeout
		allowed = max(allowed, defaultPatience)
	}
	k.mu.Unlock()

	if checks > 0 {
		k.onQuiet(checks)
	}
	if quiet >= allowed {
		for _, l := range k.lanes() {
			l.expire(now.Add(-k.patience))
		}
	}
}
