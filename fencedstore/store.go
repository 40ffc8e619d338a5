package fencedstore

import (
	"context"
	"time"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// Store keeps checkpoints by name, and refuses writers whose token has been
// overtaken. Its methods are safe for concurrent use, and none of them reads a
// slice of the caller's after it has returned.
//
// The interface never grows. Package storetest checks an implementation.
type Store interface {
	// Fence raises the name's fence to token and reads its last checkpoint, in
	// one step. A token below the fence is a [*FencedError]. With no checkpoint
	// it succeeds, and Exists is false.
	Fence(ctx context.Context, name string, token int64) (Checkpoint, error)

	// Put saves a checkpoint and returns its version. A write is checked in this
	// order: repeat, reused key, fence, version. An error that does not match
	// [ErrUnknownOutcome] means that this call wrote nothing, unless 64 other
	// writes were applied to the name while it ran.
	Put(ctx context.Context, w Write) (version int64, err error)

	// Delete removes the checkpoint and its history, and keeps the fence. It is
	// checked and counted like a Put, even if there is nothing to remove. w must
	// have no Data.
	Delete(ctx context.Context, w Write) (version int64, err error)

	// Get reads the last checkpoint. With [ErrNotFound], the result's Name,
	// Version and Fence are still set.
	Get(ctx context.Context, name string) (Checkpoint, error)

	// History lists the kept checkpoints, newest first. A name that has none
	// gives an empty list and no error.
	History(ctx context.Context, name string, q Query) ([]Checkpoint, error)
}

// AnyVersion is the [Write.Expect] that skips the version check.
const AnyVersion int64 = contract.AnyVersion

// Write is a request to save or delete a checkpoint.
type Write struct {
	// Name is any 1 to 1,024 bytes.
	Name string
	// Token is the writer's fencing token, from 1 to 2^53-1.
	Token int64
	// Expect is the version that this write replaces: 0 at first, or [AnyVersion].
	Expect int64
	// Key is the idempotency key. A repeat of one of the name's last 64 writes
	// or deletes, with the same Key and Data, returns its first result and
	// changes nothing. A key is made up when it is empty.
	Key string
	// Data is the checkpoint. It may be empty.
	Data []byte
}

// Checkpoint is one version of a name's data.
type Checkpoint struct {
	Name string
	// Exists is false if nothing was saved, or it was deleted or has expired.
	// Token, Data and SavedAt are then zero.
	Exists bool
	// Version counts the writes and deletes applied to the name.
	Version int64
	// Token is its writer's token, and Fence is the name's fence now.
	Token, Fence int64
	Data         []byte
	// SavedAt is when it was written, by the store's clock.
	SavedAt time.Time
}

// Query selects from a name's history. The zero value asks for all of it.
type Query struct {
	// Before, unless it is 0, keeps only versions below it.
	Before int64
	// Limit, unless it is 0, is the most checkpoints to return.
	Limit int
	// NoData leaves each checkpoint's Data nil.
	NoData bool
}
