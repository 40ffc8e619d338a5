package contract

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/fencepost/fencepost/internal/keys"
)

// Forever is the FenceFor that never ends.
const Forever = time.Duration(math.MaxInt64)

// NoReplicas is the Replicas that waits for none.
const NoReplicas = -1

// DefaultMaxSize is the largest checkpoint, unless the options say otherwise.
const DefaultMaxSize = 8 << 20

const (
	defaultFenceFor = 30 * 24 * time.Hour

	maxMaxSize = 512 << 20 // the largest string that Redis accepts
	maxKeep    = 10_000
)

// Settings shape what a store keeps. Resolve makes them ready for use.
type Settings struct {
	Prefix   string
	MaxSize  int
	Keep     int           // 0 follows the name's
	KeepFor  time.Duration // 0 is for ever
	FenceFor time.Duration // or Forever
	Replicas int
}

// Resolve checks the settings and fills in their defaults.
func (s Settings) Resolve() (Settings, error) {
	s.Prefix = cmp.Or(s.Prefix, keys.DefaultPrefix)
	s.MaxSize = cmp.Or(s.MaxSize, DefaultMaxSize)
	s.FenceFor = cmp.Or(s.FenceFor, defaultFenceFor)
	if s.KeepFor == Forever {
		s.KeepFor = 0
	}
	if err := s.check(); err != nil {
		return Settings{}, fmt.Errorf("fencedstore: options: %w", err)
	}
	return s, nil
}

func (s Settings) check() error {
	if err := keys.CheckPrefix(s.Prefix); err != nil {
		return Invalid("%v", err)
	}
	switch {
	case s.MaxSize < 0 || s.MaxSize > maxMaxSize:
		return Invalid("MaxSize is %d: it must be from 1 byte to 512 MiB", s.MaxSize)
	case s.Keep < 0 || s.Keep > maxKeep:
		return Invalid("Keep is %d: it must be from 1 to %d", s.Keep, maxKeep)
	case s.KeepFor != 0 && s.KeepFor < time.Millisecond:
		return Invalid("KeepFor is %v: it must be at least 1ms, or 0 for ever", s.KeepFor)
	case s.FenceFor < time.Millisecond:
		return Invalid("FenceFor is %v: it must be at least 1ms, or Forever", s.FenceFor)
	case s.Replicas < NoReplicas:
		return Invalid("Replicas is %d: it must be a number, 0 for those that keep up, or NoReplicas", s.Replicas)
	}
	return nil
}
