package calls

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fencepost/fencepost/internal/keys"
)

// A model of lua/lease, which property_test.go holds the scripts to. It has no
// encoding, no shortcuts and no tally. Times are milliseconds.

// world is what a script can see besides its records, and what it publishes.
type world struct {
	micros            int64
	settling, pinning bool
	subscribed        map[string]bool // by channel
	placesLeft        int             // that this script may still deal with
	published         []string
	looked            *modelName // the full name whose place the last heartbeat of this script kept
}

func (w *world) now() int64 { return w.micros / 1000 }

// modelRequest is a grant request, and then a place.
type modelRequest struct {
	Sender
	Kind
	id, label                    string
	ttl, delay, period, minToken int64
	retakes                      int64 // this token
	seen                         Sighting
	cohort                       bool

	expires, beat     int64
	listening, passed bool
}

type modelHolder struct {
	*modelRequest
	Granted
	expires, holdUntil             int64
	revoked, provisional, released bool
}

func (h *modelHolder) countsUntil() int64 {
	if h.released {
		return h.holdUntil
	}
	return max(h.expires+h.delay, h.holdUntil)
}

type modelName struct {
	*world
	holders      []*modelHolder // by slot, with those that have ended and are not yet forgotten
	abandoned    map[int]bool   // slots whose last holder did not release
	spent        string         // the last id given back
	token, floor int64
	lastReserved int64 // the last token granted or reserved, or 0 if that is forgotten
	grants       int
	stored, kept bool
	wide         bool // it needs format 2

	lastGrant           int64 // when it was, in microseconds
	endedID             string
	endedToken, endedAt int64

	notes [16]modelNote // by slot

	line       []*modelRequest
	birth      int64
	lastPassed *modelRequest
	skipUntil  int64
}

// modelNote is the time of a grant whose token does not tell it.
type modelNote struct {
	id string
	at int64
}

const several = "*" // a sighting's id in format 2

var errNoTokens = errors.New("used up its tokens")

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// The holders

func (m *modelName) holder(id string) *modelHolder {
	if i := slices.IndexFunc(m.holders, func(h *modelHolder) bool { return h.id == id }); i >= 0 {
		return m.holders[i]
	}
	return nil
}

func (m *modelName) live(h *modelHolder) bool {
	return !h.revoked && !h.released && m.now() < h.expires
}

func (m *modelName) counted() []*modelHolder {
	return slices.DeleteFunc(slices.Clone(m.holders), func(h *modelHolder) bool { return h.countsUntil() <= m.now() })
}

func (m *modelName) forgetEnded() {
	for _, h := range m.holders {
		if h.countsUntil() <= m.now() && !h.released {
			m.abandoned[h.Slot] = true
		}
	}
	m.holders = m.counted()
}

func (m *modelName) widen() {
	m.wide = true
	m.forgetEnded()
}

func (m *modelName) admits(limit int) bool {
	if m.wide {
		m.forgetEnded()
	}
	for _, h := range m.counted() {
		limit = min(limit, h.Limit())
	}
	return len(m.counted()) < limit
}

// checkLimits holds the model itself to L1, and to what Slot promises.
func (m *modelName) checkLimits() error {
	for i, h := range m.holders {
		if len(m.holders) > h.Limit() || h.Slot >= h.Limit() || i > 0 && h.Slot == m.holders[i-1].Slot {
			return fmt.Errorf("one of %d holders has slot %d and the limit %d", len(m.holders), h.Slot, h.Limit())
		}
	}
	return nil
}

func (m *modelName) startHold(h *modelHolder, hold time.Duration) {
	if hold > 0 {
		m.widen()
		h.holdUntil = (m.micros+999)/1000 + millis(hold)
	}
}

// mint makes a holder with the next token, or returns nil if there is none.
func (m *modelName) mint(r *modelRequest) *modelHolder {
	token := max(m.token+1, m.lastReserved+1, m.floor+1, r.minToken)
	if r.Tokens == "clock" {
		token = max(token, m.micros)
	}
	if token = cmp.Or(r.retakes, token); token > keys.MaxToken {
		return nil
	}
	m.lastGrant, m.lastReserved, m.grants = m.micros, token, m.grants+1
	if r.cohort && slices.Contains(m.line, r) {
		m.lastReserved = min(token+tokensPerTurn, keys.MaxToken)
	}
	m.token, m.floor, m.stored, m.kept = token, 0, true, m.kept || r.Tokens == "counter"
	return &modelHolder{modelRequest: r, Granted: Granted{Token: token}, expires: m.now() + r.ttl}
}

// give seats a request that was admitted.
func (m *modelName) give(r *modelRequest, hold time.Duration) *modelHolder {
	h := m.mint(r)
	if h == nil {
		return nil
	}
	m.forgetEnded()
	m.startHold(h, hold)
	m.wide = m.wide || r.Limit() > 1
	for h.Slot < len(m.holders) && m.holders[h.Slot].Slot == h.Slot {
		h.Slot++
	}
	h.Takeover = m.abandoned[h.Slot]
	delete(m.abandoned, h.Slot)
	if r.Limit() == 1 {
		h.Takeover = h.Takeover || len(m.abandoned) > 0
		clear(m.abandoned)
	}
	if !m.wide {
		m.spent = ""
	}
	m.holders = slices.Insert(m.holders, h.Slot, h)
	m.leave(r.id)
	m.note(h)
	return h
}

func (m *modelName) note(h *modelHolder) {
	if (m.kept || h.Token < 1e15 || h.Token > m.micros+100_000) && h.Slot < len(m.notes) {
		if h.Limit() == 1 {
			clear(m.notes[:])
		}
		m.notes[h.Slot] = modelNote{h.id, m.now()}
	}
}

func (m *modelName) heldFor(h *modelHolder) time.Duration {
	switch {
	case h.Slot < len(m.notes) && m.notes[h.Slot].id == h.id:
		return ms(max(m.now()-m.notes[h.Slot].at, 0))
	case m.kept || h.Token < 1e15:
		return 0
	}
	return ms(max(m.now()-h.Token/1000, 0))
}

func (m *modelName) extend(h *modelHolder) {
	h.expires, h.provisional = max(h.expires, m.now()+h.ttl), false
}

// reserved is how many tokens a holder may still give to the members of its cohort.
func (m *modelName) reserved(h *modelHolder) int64 {
	if h.Limit() > 1 {
		return 0
	}
	return max(m.lastReserved-h.Token, 0)
}

// follow gives an id's holder the token of a later member, until undo. It returns that holder, or nil.
func (m *modelName) follow(id string, token int64) (h *modelHolder, undo func()) {
	if h = m.holder(id); h == nil || token <= h.Token || token > h.Token+m.reserved(h) {
		return nil, func() {}
	}
	earlier := h.Token
	h.Token, m.token = token, token
	return h, func() { h.Token, m.token = earlier, earlier }
}

func (h *modelHolder) relabel(label string) {
	h.modelRequest = new(*h.modelRequest)
	h.label = label
}

// The line

func (m *modelName) place(id string) *modelRequest {
	if i := slices.IndexFunc(m.line, func(p *modelRequest) bool { return p.id == id }); i >= 0 {
		return m.line[i]
	}
	return nil
}

func (m *modelName) leave(id string) {
	m.line = slices.DeleteFunc(m.line, func(p *modelRequest) bool { return p.id == id })
}

// due returns the first place that is awake.
func (m *modelName) due() (due *modelRequest, stoppedShort bool) {
	if len(m.line) == 0 {
		return nil, false
	}
	at := slices.Index(m.line, m.lastPassed)
	if at < 0 || m.skipUntil <= m.now() {
		at, m.lastPassed, m.skipUntil = -1, nil, m.now()+3000
	}
	for _, p := range slices.Clone(m.line[at+1:]) {
		expired, deaf := p.expires <= m.now(), p.listening && !m.subscribed[p.Channel]
		switch {
		case !expired && !deaf:
			return p, false
		case m.placesLeft == 0:
			return nil, true
		case expired:
			m.leave(p.id)
		default:
			p.passed, m.lastPassed = true, p
		}
		m.placesLeft--
	}
	return nil, false
}

// moveLine serves places in order while they are admitted. It is open if nobody is left who is due.
func (m *modelName) moveLine(serve func(*modelRequest) bool) (open, stoppedShort bool) {
	for served := 0; m.admits(MaxLimit) && !m.settling; served++ {
		due, stoppedShort := m.due()
		switch {
		case due == nil:
			return !stoppedShort, stoppedShort
		case !m.admits(due.Limit()):
			return false, false
		case served > 0 && m.placesLeft == 0:
			return false, true
		case served > 0:
			m.placesLeft--
		}
		if !serve(due) {
			break
		}
	}
	return false, false
}

func (m *modelName) handOff(p *modelRequest) bool {
	h := m.give(p, 0)
	if h == nil {
		return false
	}
	h.expires, h.provisional = p.expires, true
	message := fmt.Sprintf("%s %s %d granted %d %s", p.Channel, p.id, p.beat, h.Token, map[bool]string{false: "free", true: "takeover"}[h.Takeover])
	if m.reserved(h) > 0 {
		message += fmt.Sprint(" ", h.Slot, " ", m.reserved(h))
	} else if h.Slot > 0 {
		message += fmt.Sprint(" ", h.Slot)
	}
	m.published = append(m.published, message)
	return true
}
