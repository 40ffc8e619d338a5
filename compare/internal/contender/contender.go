// Package contender puts fencepost and its peers behind one interface, each in
// the settings that are worth comparing.
package contender

import (
	"context"
	"strings"
	"time"
)

// The libraries. Bare is the floor that any Redis lock starts from, and not a peer.
const (
	Fencepost   = "fencepost"
	Bare        = "bare"
	Redsync     = "redsync"
	Redislock   = "redislock"
	Rueidislock = "rueidislock"
)

// defaultTTL serves the libraries that have no default of their own.
const defaultTTL = 30 * time.Second

// A Contender is one library in one setting.
type Contender struct {
	// ID is "library" for the defaults, and "library/setting" otherwise.
	ID string
	// Setting says how it differs from the library's defaults.
	Setting string
	// Dial connects a new client. A zero ttl leaves the library's default.
	// It is nil for a contender that only writes.
	Dial func(addr string, ttl time.Duration) (Client, error)
	// DialStore connects a client that saves data. It is nil for a mere lock.
	DialStore func(addr string) (Store, error)
}

// Library returns the part of the ID that names the library.
func (c Contender) Library() string {
	library, _, _ := strings.Cut(c.ID, "/")
	return library
}

// IsPeer reports whether c is one of the libraries that fencepost is measured against.
func (c Contender) IsPeer() bool {
	return c.Library() != Fencepost && c.Library() != Bare
}

// A Client is one process's worth of connections.
type Client interface {
	// Mutex returns a handle on name for the use of one goroutine.
	Mutex(name string) Mutex
	// FreeIn asks Redis how long name stays out of reach if its holder is dead.
	FreeIn(ctx context.Context, name string) (time.Duration, error)
	Close() error
}

// A Mutex is taken and given back many times.
type Mutex interface {
	// Lock waits until the name is granted or ctx ends.
	Lock(ctx context.Context) error
	Unlock(ctx context.Context) error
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
