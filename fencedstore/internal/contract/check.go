package contract

import (
	"crypto/rand"
	"fmt"

	"github.com/fencepost/fencepost/internal/keys"
)

// The limits on a request.
const (
	AnyVersion = -1
	MaxName    = keys.MaxName
	MaxToken   = keys.MaxToken
)

// Write has the fields of fencedstore.Write.
type Write struct {
	Name   string
	Token  int64
	Expect int64
	Key    string
	Data   []byte
}

// Query has the fields of fencedstore.Query.
type Query struct {
	Before int64
	Limit  int
	NoData bool
}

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

// CheckWrite checks a write, whose op is OpSave or OpDelete.
func (s Settings) CheckWrite(op string, w Write) error {
	if err := CheckFence(w.Name, w.Token); err != nil {
		return err
	}
	switch {
	case w.Expect < AnyVersion:
		return Invalid("Expect is %d: it must be a version, 0 at first, or AnyVersion", w.Expect)
	case op == OpDelete && len(w.Data) > 0:
		return Invalid("a delete must have no Data, and this has %d bytes", len(w.Data))
	case len(w.Data) > s.MaxSize:
		return fmt.Errorf("%w: %d bytes, and MaxSize is %d", ErrTooLarge, len(w.Data), s.MaxSize)
	}
	return nil
}

// CheckQuery checks the arguments of History.
func CheckQuery(name string, q Query) error {
	if err := CheckName(name); err != nil {
		return err
	}
	switch {
	case q.Before < 0:
		return Invalid("Before is %d: it must be a version, or 0 for all", q.Before)
	case q.Limit < 0:
		return Invalid("Limit is %d: it must be positive, or 0 for all", q.Limit)
	}
	return nil
}

// NewKey makes up an idempotency key that no other write has.
func NewKey() string { return rand.Text() }
