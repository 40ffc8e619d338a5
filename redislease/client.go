package redislease

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/notify"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/schedule"
	"github.com/fencepost/fencepost/redislease/internal/upkeep"
)

const closeGrace = time.Second

// Client grants and keeps leases. It is safe for concurrent use, and one is
// enough for a process: its calls to Redis are batched.
type Client struct {
	door
	rdb         redis.UniversalClient
	opts        Options
	terms       *calls.Terms // of a plain lease with the client's TTL
	keys        keys.Space
	revocations string // a channel

	batcher *batch.Batcher
	keeper  upkeep.Keeper
	waits   schedule.Schedule
	ends    schedule.Schedule // of leases, which so never queue behind renewals (L3)

	events *notify.Queue[Event]
	log    *notify.Log

	spare     sync.Pool       // of *acquisition, which is most of what a grant would allocate
	releasing atomic.Int64    // releases that have not finished
	draining  atomic.Bool     // no more leases are granted; set under mu
	life      context.Context // ends at Close
	end       context.CancelFunc

	mu        sync.Mutex                   // never held while taking a Lease's or a Grant's
	leases    map[*Lease]struct{}          // until their last event
	scopes    map[*scope]struct{}          // of the calls of Do and DoAll
	acquiring map[string]*acquisition      // by current id
	cohorts   map[cohortKey][]*acquisition // each in order of arrival
	arrivals  uint64                       // of members, so far
	watchers  map[string][]chan<- poll     // that wait for a name's next poll
	listeners map[*batch.Node]*listener
	listening int           // listeners that have not ended
	changed   chan struct{} // closed by update; nil unless awaited
}

type door = joint.Door[*joint.Leases[Option]]

// New returns a Client. It borrows rdb, which may be for one server, Sentinel
// or Cluster, and does no I/O.
func New(rdb redis.UniversalClient, opts Options) (*Client, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	opts = opts.withDefaults()
	life, end := context.WithCancel(context.Background())
	c := newClient(life, rdb, opts)
	batcher, err := batch.New(rdb, batch.Options{Policy: opts.policy(), Probe: batch.Probe{Prefix: opts.Prefix}, Log: c.log, OnChange: c.serverChanged})
	if err != nil {
		end()
		return nil, fmt.Errorf("redislease: %w", invalid("%v", err))
	}
	c.end, c.batcher, c.keeper.Submit = end, batcher, batcher.Submit
	joint.Open(c).ProveOneServer = batcher.ProveOneServer
	return c, nil
}

// newClient returns a client that has no batcher yet.
func newClient(life context.Context, rdb redis.UniversalClient, opts Options) *Client {
	c := &Client{
		rdb:         rdb,
		opts:        opts,
		keys:        keys.New(opts.Prefix, "lease"),
		revocations: keys.Channel(opts.Prefix, "revoked"),
		listeners:   map[*batch.Node]*listener{},
		events:      notify.NewQueue(opts.OnEvent, opts.Logger),
		log:         notify.NewLog(opts.Logger),
		leases:      map[*Lease]struct{}{},
		acquiring:   map[string]*acquisition{},
		cohorts:     map[cohortKey][]*acquisition{},
		watchers:    map[string][]chan<- poll{},
		scopes:      map[*scope]struct{}{},
	}
	sender := calls.Sender{Owner: opts.Owner, Channel: keys.Channel(opts.Prefix, calls.NewID()), Tokens: opts.Tokens.String()}
	c.terms = opts.terms(sender, opts.TTL, calls.Kind{})
	c.life = life
	c.keeper = upkeep.Keeper{
		Life: c.life, HandOff: c.deliver,
		Releasing: c.countReleases,
	}
	c.door = joint.NewDoor(&joint.Leases[Option]{Client: rdb, Carry: carry, Expire: c.expire, Replicas: opts.Replicas, AllowEviction: opts.AllowEviction})
	return c
}

// Prefix returns the prefix of the client's keys and channels.
func (c *Client) Prefix() string { return c.opts.Prefix }

// Shutdown stops the client gently. It cancels every wait and the context of
// every Do, keeps renewing until all leases have ended and every Do has
// returned, and then closes. If ctx ends first, it closes anyway and returns
// the context's error. Meanwhile nothing is granted, but a Do can still re-enter
// a lease, for a last save.
func (c *Client) Shutdown(ctx context.Context) error {
	_, scopes := c.drain()
	for _, s := range scopes {
		s.end(ErrClosed)
	}
	idle := c.await(ctx, func() bool { return len(c.leases)+len(c.scopes) == 0 })
	_ = c.Close()
	if !idle {
		return fmt.Errorf("redislease: shutdown ended leases that were not released: %w", ctx.Err())
	}
	return nil
}

// Close ends every wait and every lease now, and takes up to a second to give
// places back and deliver events. It releases nothing, since it cannot know
// that the work has stopped; Release still works afterwards. It leaves the
// Redis client open, may be called again, and always returns nil.
func (c *Client) Close() error {
	leases, _ := c.drain()
	for _, l := range leases {
		l.lose(ReasonClosed, ErrClosed)
	}
	c.end()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	c.await(ctx, func() bool { return len(c.acquiring)+len(c.leases) == 0 && c.releasing.Load() == 0 && c.listening == 0 })
	c.events.Flush(ctx)
	c.log.Flush(ctx)
	return nil
}

// drain stops further grants, ends every wait, and returns the live leases and open scopes.
func (c *Client) drain() ([]*Lease, []*scope) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draining.Store(true)
	for _, a := range c.acquiring {
		a.Tick()
	}
	return slices.Collect(maps.Keys(c.leases)), slices.Collect(maps.Keys(c.scopes))
}

func (c *Client) liveLeases() []*Lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.leases))
}

func (c *Client) countReleases(change int) {
	if c.releasing.Add(int64(change)) == 0 && c.draining.Load() {
		c.update(func() {})
	}
}

// await reports whether a condition on the fields under mu came true before ctx ended.
func (c *Client) await(ctx context.Context, condition func() bool) bool {
	for {
		c.mu.Lock()
		if condition() {
			c.mu.Unlock()
			return true
		}
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// update changes the fields under mu, and wakes await.
func (c *Client) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}
