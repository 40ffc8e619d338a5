package contract

import (
	"bytes"
	"crypto/sha256"
)

// The idempotence window is a name's last WindowLen writes and deletes, packed
// newest first with no separators. Every applied write adds one entry and one
// version, so an entry's place gives its version, which is not stored.
const (
	WindowLen = 64
	DigestLen = 12
	EntryLen  = 2 * DigestLen
)

// Entry stands for a write in the window: a digest of its key, then one of its
// data. Each is the first 96 bits of a SHA-256, and is only ever compared with
// the 64 others of the same name.
type Entry [EntryLen]byte

// NewEntry digests a write, whose op is OpSave or OpDelete.
func NewEntry(op, key string, data []byte) Entry {
	var e Entry
	sum := sha256.Sum256([]byte(key))
	copy(e[:DigestLen], sum[:])
	// A delete keeps a digest of zeros, which tells it from a save of no bytes.
	if op != OpDelete {
		sum = sha256.Sum256(data)
		copy(e[DigestLen:], sum[:])
	}
	return e
}

// Lookup finds e's key in the window of a name that is at version current. It
// returns the version that the key wrote, or 0 if the key is not there, and
// whether the data was the same.
func (e Entry) Lookup(window []byte, current int64) (version int64, same bool) {
	for version = current; len(window) >= EntryLen; version-- {
		if bytes.Equal(window[:DigestLen], e[:DigestLen]) {
			return version, bytes.Equal(window[:EntryLen], e[:])
		}
		window = window[EntryLen:]
	}
	return 0, false
}

// Push returns a new window that starts with e, without the oldest entry if the
// old one was full.
func (e Entry) Push(window []byte) []byte {
	return append(e[:], window[:min(len(window), (WindowLen-1)*EntryLen)]...)
}
