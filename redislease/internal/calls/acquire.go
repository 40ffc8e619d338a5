package calls

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/reply"
)

var (
	grantScript     = batch.ForMany("lease/grant").Growing()
	heartbeatScript = batch.ForMany("lease/heartbeat")
	resumeScript    = batch.ForMany("lease/resume")
)

// Wish is what one call asks for, beyond its terms.
type Wish struct {
	Label    string
	MinToken int64
	Turn     time.Duration // of its cohort, or 0
	Waits    bool          // in line, if the name is taken
}

// Granted is a lease as Redis gave it.
type Granted struct {
	Token    int64
	Takeover bool
	Slot     int
	Reserved int64 // tokens after this one, for a cohort
}

// Sighting is what a waiter saw of a name.
type Sighting struct {
	Token     int64
	FreeIn    time.Duration // of all its holders
	AskIn     time.Duration // when the line may move with nothing published
	Renewable time.Duration // how long a renewal could keep the name from then on
	Birth     int64         // of the record's line
	ID        string        // the holder's, if it has just the one
	Released  bool
	Server    *batch.Server

	// The last lease that a loss was made good for, if any: see lua/lease/lib/ended.lua.
	EndedID    string
	EndedToken int64
	EndedAgo   time.Duration
}

// arg tells a script what a waiter last saw, so that a record which has lost that gives it nothing.
func (s Sighting) arg() string {
	if s.Birth == 0 {
		return ""
	}
	return decimal(s.Birth) + " " + decimal(s.Token)
}

// AnswerKind is what Redis said to a grant request or a heartbeat.
type AnswerKind int

// The kinds of answer.
const (
	AnswerFailed     AnswerKind = iota // Err says why
	AnswerGranted                      // for a full TTL
	AnswerHeld                         // and the request does not wait
	AnswerUnfinished                   // the script stopped short or the server is settling, and the request does not wait
	AnswerWaiting                      // the id has a place
	AnswerAbsent                       // the id has no place
	AnswerLapsed                       // the id is spent
	AnswerLost                         // the lease that was to be resumed is over
)

// Answer is the result of a grant request or a heartbeat.
type Answer struct {
	Kind      AnswerKind
	Sent      time.Time // no later than Redis got the request
	Server    *batch.Server
	SettledAt time.Time // the server's
	Granted   Granted
	Sighting  Sighting
	Status    *Status
	Opened    *batch.Result // by Begin, with a grant
	Loss      Loss
	Err       error
	MayHold   bool // Redis may have a place or a lease under the id
}

// Grant asks for the name.
func (c *Claim) Grant(wish Wish, seen Sighting, done func(Answer)) *batch.Op {
	t := c.Terms
	shared := t.try
	if wish.Waits {
		if shared = t.join; wish.Turn > 0 {
			shared = t.joinCohort
		}
	}
	if t.Tokens != "clock" || wish.MinToken != 0 || wish.Label != "" || seen.Birth != 0 || t.Kind != (Kind{}) {
		shared = append(shared[:len(shared):len(shared)], t.Tokens, decimal(wish.MinToken), wish.Label,
			seen.arg(), strconv.Itoa(t.Limit()), decimal(millis(t.MinHold)))
	}
	return &batch.Op{
		Script: grantScript, Shared: shared, Keys: c.Key[:], Args: []any{c.ID}, Confirm: true,
		Done: func(r batch.Result) { done(ReadAnswer(r)) },
	}
}

// Resume asks for the lease that was exported under another id and token.
func (c *Claim) Resume(wish Wish, id string, token int64, done func(Answer)) *batch.Op {
	t := c.Terms
	return &batch.Op{
		Script: resumeScript, Keys: c.Key[:], Args: []any{c.ID, id, token}, Confirm: true,
		Shared: []string{decimal(millis(t.TTL)), decimal(millis(t.Delay)), t.Owner, t.Tokens, decimal(wish.MinToken), wish.Label},
		Done:   func(r batch.Result) { done(ReadAnswer(r)) },
	}
}

// Heartbeat keeps a place. beat is the time since the id was made, which a hand-off message will include.
func (c *Claim) Heartbeat(beat time.Duration, seen Sighting, rank batch.Rank, done func(Answer)) *batch.Op {
	return &batch.Op{
		Script: heartbeatScript, Shared: c.Terms.heartbeat, Keys: c.Key[:], Args: []any{c.ID, beat.Microseconds(), seen.arg()},
		Confirm: true, Rank: rank,
		Done: func(r batch.Result) { done(ReadAnswer(r)) },
	}
}

// ReadAnswer reads the result of Grant, Resume or Heartbeat.
func ReadAnswer(result batch.Result) Answer {
	if result.Err != nil {
		// A script that met a lasting error, such as a missing right, may have met it halfway.
		_, raised := errors.AsType[batch.ScriptError](result.Err)
		return Answer{Err: Classify(result.Err), MayHold: result.MaybeApplied || raised && !batch.Transient(result.Err)}
	}
	a, r := Answer{Sent: result.Sent, Server: result.Server, SettledAt: result.Server.SettledAt()}, reply.Read(result.Reply)
	word := "granted"
	if r.IsText() {
		word = r.Text()
	}
	switch word {
	case "granted", "takeover":
		a.Kind, a.MayHold, a.Granted = AnswerGranted, true, Granted{Token: r.Int(), Takeover: word == "takeover"}
		if r.More() {
			a.Granted.Slot, a.Granted.Reserved = int(r.Int()), r.Int()
		}
		if a.Granted.Token < 1 {
			r.Reject()
		}
	case "waiting":
		a.Kind, a.MayHold, a.Sighting = AnswerWaiting, true, readSighting(&r, result.Server)
	case "absent":
		a.Kind, a.Sighting = AnswerAbsent, readSighting(&r, result.Server)
	case "lapsed":
		a.Kind, a.MayHold = AnswerLapsed, true
	case "unfinished":
		a.Kind = AnswerUnfinished
	case string(Expired), string(Revoked), string(Taken), string(Gone):
		a.Kind, a.Loss = AnswerLost, Loss(word)
	default:
		a.Kind, a.Status = AnswerHeld, new(readStatus(word, &r))
	}
	switch {
	case r.Err() != nil:
		return Answer{Err: r.Err(), MayHold: true}
	case a.Kind == AnswerGranted && result.Unconfirmed != nil:
		return Answer{Err: Classify(result.Unconfirmed), MayHold: true}
	case a.Kind == AnswerGranted && result.Server.Replaced():
		return Answer{Err: ErrReplaced, MayHold: true}
	}
	return a
}

func readSighting(r *reply.Reader, server *batch.Server) Sighting {
	s := Sighting{
		Token: r.Int(), FreeIn: readMillis(r), Renewable: readMillis(r), Birth: r.Int(),
		ID: r.Text(), Released: r.Bool(), AskIn: readMillis(r), Server: server,
	}
	if r.More() {
		s.EndedID, s.EndedToken, s.EndedAgo = r.Text(), r.Int(), readMillis(r)
	}
	return s
}

// HandOff is the message that a release has granted the name to a place.
type HandOff struct {
	Granted
	ID   string
	Beat time.Duration // of the heartbeat that the lease's time counts from
}

// ReadHandOff reports false for any other message.
func ReadHandOff(message string) (HandOff, bool) {
	f := strings.Split(message, " ")
	for len(f) == 5 || len(f) == 6 {
		f = append(f, "0") // the slot, and the tokens reserved
	}
	if len(f) != 7 || f[2] != "granted" {
		return HandOff{}, false
	}
	beat, beatErr := strconv.ParseInt(f[1], 10, 64)
	token, tokenErr := strconv.ParseInt(f[3], 10, 64)
	slot, slotErr := strconv.Atoi(f[5])
	reserved, reservedErr := strconv.ParseInt(f[6], 10, 64)
	granted := Granted{Token: token, Takeover: f[4] == "takeover", Slot: slot, Reserved: reserved}
	return HandOff{Granted: granted, ID: f[0], Beat: time.Duration(beat) * time.Microsecond},
		errors.Join(beatErr, tokenErr, slotErr, reservedErr) == nil && token > 0
}
