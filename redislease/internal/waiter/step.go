package waiter

import (
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// Input is something that happened to the current id. Input about any earlier id
// must never reach the waiter.
type Input struct {
	Kind    InputKind
	Answer  calls.Answer
	ToGrant bool // the answer is to a grant request, not a heartbeat
	HandOff calls.HandOff

	NewServer  bool // the server of the last sighting has been replaced
	Unverified bool // the hand-off may be from another server than that
}

// InputKind says which of an Input's fields is set.
type InputKind int

// The kinds of input.
const (
	TimeToAsk InputKind = iota // AskAt has come, or a hand-off may have been missed
	Answered
	HandedOff
)

// Step is what the waiter wants done, in this order.
type Step struct {
	NewID bool // give the current id back, and make another
	Send  Request

	// The wait ends with one of these.
	Won     Win
	Refusal *calls.Answer
	Err     error
}

// Request is what to send to Redis.
type Request int

// The requests.
const (
	SendNothing Request = iota
	SendGrant
	SendHeartbeat
	SendCollect // a heartbeat for a lease that was handed over, which should not queue
)

// Win is a grant that is good to use.
type Win struct {
	calls.Granted
	Sent        time.Time // of the request that its time counts from
	Provisional bool      // it lasts for a place's period, not the TTL
}
