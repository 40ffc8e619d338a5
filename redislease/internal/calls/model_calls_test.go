package calls

import (
	"slices"
	"strings"
	"time"
)

// The model's operations, one for each script, and their replies.

func (m *modelName) granted(h *modelHolder) Answer {
	if h == nil {
		return Answer{Err: errNoTokens, MayHold: true}
	}
	g := h.Granted
	g.Reserved = m.reserved(h)
	return Answer{Kind: AnswerGranted, MayHold: true, Granted: g}
}

func (m *modelName) sighted(kind AnswerKind, stoppedShort bool) Answer {
	s := Sighting{Token: m.token, Birth: m.birth, ID: m.spent, Released: len(m.holders) == 0 && !m.wide, AskIn: 3 * time.Second}
	for i, h := range m.counted() {
		left := ms(h.countsUntil() - m.now())
		s.FreeIn = max(s.FreeIn, left)
		if i == 0 || left < s.AskIn {
			s.AskIn = left
		}
		if m.live(h) {
			s.Renewable = max(s.Renewable, ms(h.ttl+h.delay))
		}
	}
	if m.wide {
		s.ID = several
	} else if !s.Released {
		s.ID = m.holders[0].id
	}
	if s.ID == "" {
		s.ID = "-"
	}
	if m.endedID != "" {
		s.EndedID, s.EndedToken, s.EndedAgo = m.endedID, m.endedToken, ms(m.now()-m.endedAt)
	}
	if stoppedShort {
		s.AskIn = 0
	}
	return Answer{Kind: kind, MayHold: kind == AnswerWaiting, Sighting: s}
}

func (m *modelName) waiters() (n int) {
	for _, p := range m.line {
		if p.expires > m.now() || len(m.line) > 16 {
			n++
		}
	}
	return n
}

// withLine adds the line to a status.
func (m *modelName) withLine(s Status) Status {
	s.Waiters = m.waiters()
	if i := slices.IndexFunc(m.line, func(p *modelRequest) bool { return p.expires > m.now() }); i >= 0 && i < 16 {
		p := m.line[i]
		s.FirstWaiter, s.WaitedFor = p.Owner, ms(p.beat/1000+max(m.now()-p.expires+min(p.ttl, 3000), 0))
	}
	return s
}

func (m *modelName) statuses() (all []Status) {
	for _, h := range m.counted() {
		s := Status{
			Cooling: true, Token: h.Token, LastToken: m.token, Owner: h.Owner,
			Remaining: ms(h.countsUntil() - m.now()), TTL: ms(h.ttl), Delay: ms(h.delay),
			Revoked: h.revoked, Provisional: h.provisional, Released: h.released,
			Holders: len(m.counted()), Limit: h.Limit(), Slot: h.Slot, HeldFor: m.heldFor(h),
		}
		if !h.released && m.now() < h.expires {
			s.Held, s.Cooling, s.Remaining, s.Label = true, false, ms(h.expires-m.now()), h.label
		}
		all = append(all, m.withLine(s))
	}
	return all
}

func (m *modelName) status() Status {
	all := m.statuses()
	if len(all) == 0 {
		return m.withLine(Status{Token: m.token, LastToken: m.token})
	}
	return all[max(slices.IndexFunc(all, func(s Status) bool { return s.Held }), 0)]
}

func (m *modelName) asSeen(seen Sighting) bool {
	return seen.Birth == 0 || seen.Birth == m.birth && seen.Token <= m.token
}

func (m *modelName) knows(id string) bool { return m.holder(id) != nil || m.spent == id }

// collect answers an id that the name knows.
func (m *modelName) collect(id string, hold time.Duration) Answer {
	h := m.holder(id)
	if h == nil || !m.live(h) {
		return Answer{Kind: AnswerLapsed, MayHold: true}
	}
	if h.provisional {
		m.startHold(h, hold)
	}
	m.extend(h)
	return m.granted(h)
}

func (m *modelName) heartbeat(r *modelRequest, period, beat int64, seen Sighting) Answer {
	p, sameLook := m.place(r.id), m.looked == m
	m.looked = nil
	switch {
	case !m.asSeen(seen) && (p == nil || !sameLook): // which can grant nothing, so the waiter can judge for itself
		return m.sighted(AnswerAbsent, false)
	case m.knows(r.id) && (p == nil || !sameLook):
		return m.collect(r.id, r.MinHold)
	case p == nil:
		return m.sighted(AnswerAbsent, false)
	case p.passed:
		m.lastPassed = nil
	}
	p.expires, p.beat, p.listening, p.passed = m.now()+period, beat, m.subscribed[p.Channel], false
	if !m.admits(MaxLimit) {
		m.looked = m
	}
	var own *Answer
	_, stoppedShort := m.moveLine(func(due *modelRequest) bool {
		if due != p {
			return m.handOff(due)
		}
		own = new(m.granted(m.give(p, p.MinHold)))
		return own.Err == nil
	})
	if own != nil {
		return *own
	}
	return m.sighted(AnswerWaiting, stoppedShort)
}

func (m *modelName) grant(r modelRequest) Answer {
	if m.looked = nil; !m.asSeen(r.seen) || m.knows(r.id) || m.place(r.id) != nil {
		return m.heartbeat(&r, r.period, 0, r.seen)
	}
	open, stoppedShort := m.moveLine(m.handOff)
	switch {
	case open && m.admits(r.Limit()):
		return m.granted(m.give(&r, r.MinHold))
	case r.period == 0 && (stoppedShort || m.settling && m.admits(r.Limit())):
		return Answer{Kind: AnswerUnfinished}
	case r.period == 0:
		return Answer{Kind: AnswerHeld, Status: new(m.status())}
	}

	for ; len(m.line) > 0 && m.line[len(m.line)-1].expires <= m.now() && m.placesLeft > 0; m.placesLeft-- {
		m.line = m.line[:len(m.line)-1]
	}
	if m.birth == 0 {
		m.birth = m.micros
	}
	m.stored = true
	r.expires, r.listening = m.now()+r.period, m.subscribed[r.Channel]
	m.line = append(m.line, &r)
	return m.sighted(AnswerWaiting, stoppedShort)
}

// lossFor is what a grant's holder is told, short of expiry.
func (m *modelName) lossFor(id string, token int64) Loss {
	switch h := m.holder(id); {
	case !m.stored:
		return Gone
	case h == nil || h.Token != token:
		return Taken
	case h.revoked:
		return Revoked
	}
	return ""
}

// ended says why a grant is not live.
func (m *modelName) ended(id string, token int64) Loss {
	l := m.lossFor(id, token)
	if l == "" && !m.live(m.holder(id)) || (l == Taken || l == Gone) && m.spent == id && m.token == token {
		return Expired
	}
	return l
}

func (m *modelName) renew(id string, token int64) Renewal {
	l := m.ended(id, token)
	if l == "" {
		m.extend(m.holder(id))
	}
	return Renewal{Loss: l}
}

// renewMember is renew for a member of a cohort, which shows its token and label from then on.
func (m *modelName) renewMember(id string, token int64, label string) Renewal {
	h, undo := m.follow(id, token)
	r := m.renew(id, token)
	if r.Loss != "" {
		undo()
	} else if h != nil {
		h.relabel(label)
	}
	return r
}

func (m *modelName) resume(r modelRequest, e *asker) Answer {
	l := Expired
	if !m.knows(r.id) {
		l = m.ended(e.id, e.token)
	} else if again := m.collect(r.id, 0); again.Kind == AnswerGranted {
		return again
	}
	if l != "" {
		return Answer{Kind: AnswerLost, Loss: l}
	}
	exported := m.holder(e.id)
	r.Kind = exported.Kind
	h := m.mint(&r)
	if h != nil {
		h.Slot, h.holdUntil = exported.Slot, exported.holdUntil
		m.holders[slices.Index(m.holders, exported)] = h
		m.note(h)
	}
	return m.granted(h)
}

func (m *modelName) release(from *modelRequest, id string, token, floor int64) (r Released) {
	m.follow(id, token)
	h := m.holder(id)
	if repeated := h == nil && m.spent == id || h != nil && h.released; !repeated {
		r.Loss = m.lossFor(id, token)
	}
	if r.Loss == Taken && (m.token == 0 || !m.kept && m.token < token) {
		r.Loss = Gone
	}
	if (r.Loss == Taken || r.Loss == Gone) && token != 0 && from.Kind == (Kind{}) {
		m.end(id, map[bool]int64{true: token}[m.token < token])
	} else if m.settling && h != nil && !h.released && token != 0 && from.Kind == (Kind{}) {
		m.end(id, token)
	}
	if from.Tokens == "counter" {
		floor = max(floor, token)
	}
	switch {
	case h == nil:
		m.leave(id)
	case h.released:
	case h.Token == token && m.now() < h.holdUntil:
		h.released, h.revoked, h.provisional = true, false, false
	default:
		m.holders = slices.DeleteFunc(m.holders, func(other *modelHolder) bool { return other == h })
	}
	if m.stored = true; m.wide || len(m.holders) == 0 {
		m.spent = id
	}
	if floor > max(m.token, m.floor) {
		m.floor, m.kept = floor, m.kept || from.Tokens == "counter"
	}

	earlier := len(m.published)
	_, r.Unfinished = m.moveLine(m.handOff)
	for _, published := range m.published[earlier:] {
		if message, own := strings.CutPrefix(published, from.Channel+" "); own {
			r.Messages = append(r.Messages, message)
		}
	}
	m.wide = m.wide && len(m.holders)+len(m.abandoned) > 0
	return r
}

// revoke reports whether the token was a holder's.
func (m *modelName) revoke(token int64) bool {
	for _, h := range m.counted() {
		if h.Token == token {
			if h.released {
				m.holders = slices.DeleteFunc(m.holders, func(other *modelHolder) bool { return other == h })
				return true
			}
			if m.now() >= h.expires {
				h.holdUntil = 0
			}
			h.revoked, h.provisional = true, false
			m.published = append(m.published, "revocations "+h.id+" revoked")
			return true
		}
	}
	return false
}

// mayRetake holds taking back to L13, for a lease that is not live. The script knows less of
// when the last grant was than the model does, so unless must is set it may also refuse.
func (m *modelName) mayRetake(id string, token, grantedAt, notAfter int64) (may, must bool) {
	if h := m.holder(id); h != nil {
		may = h.Token == token && !h.revoked && !h.released && m.now() < notAfter
		return may, may
	}
	unexpired := slices.ContainsFunc(m.holders, func(h *modelHolder) bool { return m.now() < max(h.expires, h.holdUntil) })
	slack := int64(100_000)
	if m.kept {
		slack = 10_000 // the test's clock steps back
	}
	may = m.now() < notAfter && m.spent != id && m.endedID != id && !unexpired && max(m.token, m.lastReserved, m.floor) < token && (m.token == 0 || m.lastGrant < grantedAt+slack)
	return may, may && (m.token == 0 || !m.kept && m.token < grantedAt)
}

func (m *modelName) retake(r modelRequest, token int64) {
	if h := m.holder(r.id); h != nil {
		m.extend(h)
	} else {
		m.holders, r.retakes = nil, token
		m.give(&r, r.MinHold)
		m.lastGrant = 0 // as it was on the earlier server
	}
	m.end(r.id, token)
}

func (m *modelName) end(id string, token int64) {
	if m.now()-m.endedAt < 30_000 {
		token = max(token, m.endedToken)
	}
	m.endedID, m.endedToken, m.endedAt = id, token, m.now()
}
