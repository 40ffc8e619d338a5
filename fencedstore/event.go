package fencedstore

import (
	"time"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// Event tells how one call of Fence, Put or Delete ended. Each call makes
// exactly one, and reads make none. Only ServerChanged is not a call's.
type Event struct {
	Kind EventKind
	// Op is "fence", "save" or "delete".
	Op    string
	Name  string
	Token int64
	// Version is the one that was written, repeated or, for Opened, read.
	Version int64
	// Size is the bytes of data that were offered or, for Opened, read.
	Size int
	// Time is when the call ended, and Latency is how long it took.
	Time    time.Time
	Latency time.Duration
	// Err is the call's error.
	Err error
	// Change is set for ServerChanged: "replaced" after a restart or a failover,
	// "nearly_full", "replica_left_out" or "replica_back".
	Change string
}

func eventOf(c contract.Call) Event {
	now := time.Now()
	return Event{
		Kind: EventKind(c.Kind()), Op: c.Op, Name: c.Name, Token: c.Token, Version: c.Version,
		Size: c.Size, Time: now, Latency: now.Sub(c.Start), Err: c.Err, Change: c.Change,
	}
}

// EventKind is the outcome that an [Event] reports. More may be added.
type EventKind int

// The outcomes of a call.
const (
	Opened         = EventKind(contract.Opened)         // Fence succeeded
	Saved          = EventKind(contract.Saved)          // a Put was applied
	Deleted        = EventKind(contract.Deleted)        // a Delete was applied
	Repeated       = EventKind(contract.Repeated)       // an earlier call had applied this write
	Fenced         = EventKind(contract.Fenced)         // refused with ErrFenced
	Conflict       = EventKind(contract.Conflict)       // refused with ErrConflict
	KeyReused      = EventKind(contract.KeyReused)      // refused with ErrKeyReused
	TooLarge       = EventKind(contract.TooLarge)       // refused with ErrTooLarge
	UnknownOutcome = EventKind(contract.UnknownOutcome) // ended with ErrUnknownOutcome
	Failed         = EventKind(contract.Failed)         // any other error; nothing was written
	DataLost       = EventKind(contract.DataLost)       // refused with ErrDataLost
	ServerChanged  = EventKind(contract.ServerChanged)  // see Event.Change
)

// String returns the kind in lower case, such as "saved" or "key_reused".
func (k EventKind) String() string { return contract.Kind(k).String() }
