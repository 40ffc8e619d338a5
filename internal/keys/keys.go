// Package keys maps users' names to Redis keys, and holds the limits on
// names, prefixes and tokens that leases, stores and fleets share.
//
// A key is PREFIX:KIND:{NAME}. The bytes %, { and } are percent-encoded in the
// prefix and the name, so the braces are always ours: two different prefixes
// or names never share a key, and all keys of one name share a Cluster slot.
package keys

import (
	"errors"
	"fmt"
	"strings"
)

const (
	// DefaultPrefix stands in for an empty prefix.
	DefaultPrefix = "fencepost"
	// MaxName is the longest name, in bytes.
	MaxName = 1024
	// MaxPrefix is the longest prefix, in bytes.
	MaxPrefix = 256
	// MaxToken is the largest integer that Lua and JSON count to exactly.
	MaxToken int64 = 1<<53 - 1
)

var (
	escaper   = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")
	unescaper = strings.NewReplacer("%25", "%", "%7B", "{", "%7D", "}")
	globber   = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)
)

// Space is the keys of one kind under one prefix.
type Space struct{ head string }

// New returns the space of a kind, which is a constant word with no colon.
func New(prefix, kind string) Space {
	return Space{head: escaper.Replace(prefix) + ":" + kind + ":{"}
}

// Key returns the key of a name.
func (s Space) Key(name string) string {
	return s.head + escaper.Replace(name) + "}"
}

// Name is the inverse of Key. It reports false for a key that Key cannot make.
func (s Space) Name(key string) (string, bool) {
	name := unescaper.Replace(strings.TrimSuffix(strings.TrimPrefix(key, s.head), "}"))
	return name, name != "" && s.Key(name) == key
}

// Pattern returns the SCAN pattern for the names that start with namePrefix.
func (s Space) Pattern(namePrefix string) string {
	return globber.Replace(s.head+escaper.Replace(namePrefix)) + "*"
}

// Channel returns the Pub/Sub channel on which the listener id is woken.
func Channel(prefix, id string) string {
	return escaper.Replace(prefix) + ":wake:" + id
}

// CheckName says what is wrong with a name, if anything.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(name) > MaxName:
		return fmt.Errorf("the name has %d bytes, and the limit is %d", len(name), MaxName)
	}
	return nil
}

// CheckPrefix says what is wrong with a prefix, if anything.
func CheckPrefix(prefix string) error {
	if len(prefix) > MaxPrefix {
		return fmt.Errorf("the prefix has %d bytes, and the limit is %d", len(prefix), MaxPrefix)
	}
	return nil
}

// CheckToken says what is wrong with a token, if anything.
func CheckToken(token int64) error {
	if token < 1 || token > MaxToken {
		return fmt.Errorf("token %d is outside 1 to 2^53-1", token)
	}
	return nil
}
