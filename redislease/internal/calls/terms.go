package calls

import (
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
	"time"
)

// MaxLimit is redislease.MaxLimit.
const MaxLimit = 1000

const maxPlacePeriod = 3 * time.Second

// Sender is who a client is, to the scripts.
type Sender struct {
	Owner   string
	Channel string // where it hears of hand-offs
	Tokens  string // "clock" or "counter"
}

// Kind is what sets a lease apart from a plain exclusive one, which is the zero value.
type Kind struct {
	Permits int
	Shared  bool
	MinHold time.Duration
}

// Limit is the most holders that the name may have while this is one of them.
func (k Kind) Limit() int {
	if k.Shared {
		return MaxLimit
	}
	return max(k.Permits, 1)
}

// Terms are what a lease lives by. Many leases can share them, so they never change.
type Terms struct {
	Sender
	Kind
	TTL, RenewEvery, WarnBefore, Delay time.Duration

	join, joinCohort, try, heartbeat, release []string // the scripts' shared arguments
}

// NewTerms spells out the scripts' shared arguments, once.
func NewTerms(t Terms) *Terms {
	ttl, delay, period := decimal(millis(t.TTL)), decimal(millis(t.Delay)), decimal(millis(t.Period()))
	t.join = []string{ttl, delay, t.Owner, period + " " + t.Channel}
	t.joinCohort = []string{ttl, delay, t.Owner, "+" + t.join[3]}
	t.try = []string{ttl, delay, t.Owner, "0 " + t.Channel}
	t.heartbeat = []string{period, t.Channel, decimal(millis(t.MinHold))}
	if t.release = []string{t.Channel}; t.Kind != (Kind{}) || t.Tokens != "clock" {
		t.release = t.releaseWith(0)
	}
	return &t
}

func (t *Terms) releaseWith(floor int64) []string {
	return []string{t.Channel, decimal(floor), t.Tokens, t.kindWord()}
}

func (k Kind) kindWord() string {
	if k != (Kind{}) {
		return "other"
	}
	return "plain"
}

// Period is how long a place in line lasts without a heartbeat.
func (t *Terms) Period() time.Duration { return min(t.TTL, maxPlacePeriod) }

// SafeUntil is the local deadline for a request sent at a time and granted for
// a span. The margin covers clock drift, and Redis counting whole milliseconds.
func SafeUntil(sent time.Time, span time.Duration) time.Time {
	return sent.Add(span - span/100 - 2*time.Millisecond)
}

// Claim is one random id for a name. Under it Redis may have a place or a lease.
type Claim struct {
	Terms *Terms
	Key   [1]string
	ID    string
}

// IDLength is the bytes of an id.
const IDLength = 12

// NewID returns 72 random bits as text.
func NewID() string {
	var bits [9]byte
	var text [IDLength]byte
	binary.LittleEndian.PutUint64(bits[:], rand.Uint64())
	bits[8] = byte(rand.Uint32())
	base64.RawURLEncoding.Encode(text[:], bits[:])
	return string(text[:])
}
