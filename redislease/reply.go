package redislease

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Parsers for the replies and messages that the scripts' headers describe.

type grant struct {
	token    int64
	takeover bool
}

// offer is a hand-off message.
type offer struct {
	grant
	id   string
	beat time.Duration // since the place's id was made
}

// sighting is what a waiter saw of a name.
type sighting struct {
	at            time.Time
	token         int64
	freeIn        time.Duration
	birth, holder string
	released      bool
}

// answer is a reply to a grant request or a heartbeat.
type answer struct {
	word     string // granted, held, waiting, absent or lapsed
	grant    grant
	sighting sighting
	status   *Status
}

func unexpected(reply any) error { return fmt.Errorf("unexpected reply from Redis: %.200v", reply) }

func parseAnswer(name string, reply any, now time.Time) (answer, error) {
	text, ok := reply.(string)
	if !ok {
		status, err := parseStatus(name, reply)
		return answer{word: "held", status: &status}, err
	}
	var a answer
	var rest string
	switch a.word, rest, _ = strings.Cut(text, " "); a.word {
	case "granted":
		a.grant, ok = parseGrant(rest)
	case "waiting", "absent":
		a.sighting, ok = parseSighting(rest, now)
	default:
		ok = a.word == "lapsed"
	}
	if !ok {
		return a, unexpected(reply)
	}
	return a, nil
}

func parseGrant(text string) (grant, bool) {
	digits, how, _ := strings.Cut(text, " ")
	token, err := strconv.ParseInt(digits, 10, 64)
	return grant{token: token, takeover: how == "takeover"}, err == nil && token > 0
}

func parseSighting(text string, now time.Time) (sighting, bool) {
	f := strings.Split(text, " ")
	if len(f) != 5 {
		return sighting{}, false
	}
	token, tokenErr := strconv.ParseInt(f[0], 10, 64)
	freeIn, freeInErr := strconv.ParseInt(f[1], 10, 64)
	return sighting{
		at: now, token: token, freeIn: time.Duration(freeIn) * time.Millisecond,
		birth: f[2], released: f[3] == "released", holder: f[4],
	}, tokenErr == nil && freeInErr == nil
}

func parseOffer(message string) (*offer, bool) {
	f := strings.SplitN(message, " ", 4)
	if len(f) != 4 || f[2] != "granted" {
		return nil, false
	}
	beat, err := strconv.ParseInt(f[1], 10, 64)
	g, ok := parseGrant(f[3])
	return &offer{grant: g, id: f[0], beat: time.Duration(beat) * time.Microsecond}, ok && err == nil
}

var states = map[string]State{"free": Free, "held": Held, "cooling": Cooling}

func parseStatus(name string, reply any) (Status, error) {
	f, _ := reply.([]any)
	if len(f) != 9 {
		return Status{Name: name}, unexpected(reply)
	}
	text := func(i int) string { s, _ := f[i].(string); return s }
	number := func(i int) int64 { n, _ := f[i].(int64); return n }
	return Status{
		Name:          name,
		State:         states[text(0)],
		Token:         number(1),
		Remaining:     time.Duration(number(2)) * time.Millisecond,
		TakeoverDelay: time.Duration(number(3)) * time.Millisecond,
		Waiters:       int(number(4)),
		Revoked:       text(5) == "revoked",
		Provisional:   text(5) == "provisional",
		Owner:         text(6),
		Label:         text(7),
		TTL:           time.Duration(number(8)) * time.Millisecond,
	}, nil
}
