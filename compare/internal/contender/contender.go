// Package contender puts fencepost and its peers behind one interface, each in
// the settings that are worth comparing.
package contender

import (
	"context"
	"errors"
	"strings"
	"time"
)

// The libraries. Bare is the floor that any Redis lock starts from.
const (
	Fencepost   = "fencepost"
	Bare        = "bare"
	Redsync     = "redsync"
	Redislock   = "redislock"
	Rueidislock = "rueidislock"
	Etcd        = "etcd"
	Postgres    = "postgres"
)

// A Backend is a server in one configuration.
type Backend int

// The backends.
const (
	OnRedis   Backend = iota
	OnCluster         // three Redis masters
	OnEtcd
	OnEtcdUnsynced
	OnPostgres
)

var errNotHeld = errors.New("the lock was no longer held")

// defaultTTL serves the libraries that have no default of their own.
const defaultTTL = 30 * time.Second

// A Contender is one library in one setting.
type Contender struct {
	// ID is "library" for the defaults, and "library/setting" otherwise.
	ID string
	// Setting says how it differs from the library's defaults.
	Setting string
	Backend Backend
	// Dial connects a new client. A Cluster's addr is its nodes, with commas. A zero ttl
	// leaves the library's default.
	Dial func(addr string, ttl time.Duration) (Client, error)
	// DialStore connects a client that saves data. It is nil for a mere lock.
	DialStore func(addr string) (Store, error)
}

// Library returns the part of the ID that names the library.
func (c Contender) Library() string {
	library, _, _ := strings.Cut(c.ID, "/")
	return library
}

// IsOurs reports whether c is fencepost, in any setting.
func (c Contender) IsOurs() bool { return c.Library() == Fencepost }

// IsRedisLock reports whether c is another lock library for Redis.
func (c Contender) IsRedisLock() bool {
	return c.Backend == OnRedis && !c.IsOurs() && c.Library() != Bare
}

// A Client is one process's worth of connections.
type Client interface {
	// Mutex returns a handle for the use of one goroutine.
	Mutex(ctx context.Context) (Mutex, error)
	// FreeIn asks Redis how long name stays out of reach if its holder is dead.
	FreeIn(ctx context.Context, name string) (time.Duration, error)
	Close() error
}

// A Mutex takes names and gives them back, one at a time.
type Mutex interface {
	// Lock waits until the name is granted. It may give up when ctx ends.
	Lock(ctx context.Context, name string) error
	Unlock(ctx context.Context) error
}

// A GroupMutex can also take several names at once. Unlock gives them all back.
type GroupMutex interface {
	LockAll(ctx context.Context, names []string) error
}

// A Change makes a name's next data from its last, which is empty at first.
type Change func(last []byte) (next []byte)

// An updater is a Mutex with its own way to do a whole job.
type updater interface {
	update(ctx context.Context, name string, change Change) error
}

// plainData is a Mutex that keeps data beside its lock, with no fence.
type plainData interface {
	get(ctx context.Context, name string) ([]byte, error)
	set(ctx context.Context, name string, data []byte) error
}

// Update does a whole job: it locks, reads, writes and unlocks.
func Update(ctx context.Context, m Mutex, name string, change Change) error {
	if own, ok := m.(updater); ok {
		return own.update(ctx, name, change)
	}
	data, ok := m.(plainData)
	if !ok {
		return errors.ErrUnsupported
	}
	if err := m.Lock(ctx, name); err != nil {
		return err
	}
	last, err := data.get(ctx, "data/"+name)
	if err == nil {
		err = data.set(ctx, "data/"+name, change(last))
	}
	return errors.Join(err, m.Unlock(ctx))
}

// A Store saves data under names.
type Store interface {
	// Open returns a saver for the use of one goroutine.
	Open(ctx context.Context, name string) (Saver, error)
	Close() error
}

// A Saver replaces one name's data.
type Saver interface {
	Save(ctx context.Context, data []byte) error
	// Load reads back what was saved last.
	Load(ctx context.Context) ([]byte, error)
}
