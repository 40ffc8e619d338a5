package contract

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	"github.com/fencepost/fencepost/internal/keys"
)

// The limits on a request.
const (
	AnyVersion = -1
	MaxName    = keys.MaxName
	MaxToken   = keys.MaxToken
)

// CheckName refuses a name that is empty or too long.
func CheckName(name string) error {
	if err := keys.CheckName(name); err != nil {
		return Invalid("%v", err)
	}
	return nil
}

// CheckFence checks the arguments of Fence.
func CheckFence(name string, token int64) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if err := keys.CheckToken(token); err != nil {
		return Invalid("%v", err)
	}
	return nil
}

// CheckHolder refuses a holder whose fellows, with other tokens for the same
// lease name, would fence it out of the checkpoint called name.
func CheckHolder(h interface{ Name() string }, name string) error {
	lease, ok := h.(interface {
		Limit() int
		Shared() bool
	})
	switch {
	case !ok || lease.Limit() <= 1:
		return nil
	case lease.Shared():
		return Invalid("the lease is shared, and its holders would fence each other: read with Get, or take an exclusive lease to write")
	case name == h.Name():
		return Invalid("the lease is one of %d permits, whose holders would fence each other: open a checkpoint for its slot with WithName, or take an exclusive lease", lease.Limit())
	}
	return nil
}

// CheckWrite checks a write, whose op is OpSave or OpDelete.
func (s Settings) CheckWrite(op, name string, token, expect int64, size int) error {
	if err := CheckFence(name, token); err != nil {
		return err
	}
	switch {
	case expect < AnyVersion:
		return Invalid("Expect is %d: it must be a version, 0 at first, or AnyVersion", expect)
	case op == OpDelete && size > 0:
		return Invalid("a delete must have no Data, and this has %d bytes", size)
	case size > s.MaxSize:
		return fmt.Errorf("%w: %d bytes, and MaxSize is %d", ErrTooLarge, size, s.MaxSize)
	}
	return nil
}

// CheckQuery checks the arguments of History.
func CheckQuery(name string, before int64, limit int) error {
	if err := CheckName(name); err != nil {
		return err
	}
	switch {
	case before < 0:
		return Invalid("Before is %d: it must be a version, or 0 for all", before)
	case limit < 0:
		return Invalid("Limit is %d: it must be positive, or 0 for all", limit)
	}
	return nil
}

// NewKey makes up an idempotency key that no other write has.
func NewKey() string { return rand.Text() }

// NewKeyAt makes up a key for a write that is only ever sent with this Expect.
// The key says so, which spares a store the search for it: see [IsKeyAt].
func NewKeyAt(expect int64) string { return keyMark(expect) + NewKey() }

// NewWriterKey is NewKeyAt for a Writer, which has left the name at that version
// and the fence at its token. So a store that finds less has lost data (S10).
func NewWriterKey(expect int64) string { return keyMark(expect) + "w" + NewKey() }

// IsWriterKey reports whether key came from NewWriterKey(expect).
func IsWriterKey(key string, expect int64) bool { return strings.HasPrefix(key, keyMark(expect)+"w") }

// IsKeyAt reports whether key came from NewKeyAt(expect). If the name is still
// at that version, no write with the key has been applied.
func IsKeyAt(key string, expect int64) bool { return strings.HasPrefix(key, keyMark(expect)) }

// processMark keeps a key that somebody else chose from passing for one of ours.
var processMark = rand.Text()[:12]

func keyMark(expect int64) string { return processMark + "-at-" + strconv.FormatInt(expect, 10) + "-" }
