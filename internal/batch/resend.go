package batch

import (
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"
)

// maxHops is enough to use up a pool's connections to a master that was demoted.
const maxHops = 32

// refusal is a call that Redis turned down before running any of it, which is
// the only kind that is ever sent again.
type refusal struct {
	ops []*Op
	err error
}

type remedy int

const (
	giveUp remedy = iota
	sendSource
	split
	regroup
	identify
	reconnect
	redirect
)

func (b *Batcher) remedy(err error, ops []*Op) remedy {
	switch {
	case !isReply(err) || maybeApplied(err):
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		return sendSource
	case redis.HasErrorPrefix(err, "OTHERSERVER"):
		return identify
	case redis.HasErrorPrefix(err, "APART"):
		return regroup
	case len(ops) > 1 && (redis.IsTryAgainError(err) || redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "CROSSSLOT")):
		// One key is in mid-migration, forbidden or elsewhere, and must not fail the others.
		return split
	case b.cluster == nil && redis.IsReadOnlyError(err):
		// go-redis drops a connection whose pipeline begins with this error, as
		// the resend will, and a new one looks the address up again.
		return reconnect
	case b.cluster != nil && isRedirect(err):
		return redirect
	}
	return giveUp
}

func (b *Batcher) resend(from leg, refused []refusal) {
	again := from
	again.hops++
	lookOnce := sync.OnceValues(func() (*Server, error) { return from.node.identify(true) })
	var here []*Op
	var elsewhere []refusal
	for _, r := range refused {
		switch b.remedy(r.err, r.ops) {
		case sendSource:
			again.noScripts = from.noScripts + 1
		case split:
			if again.apart = true; b.cluster == nil && redis.HasErrorPrefix(r.err, "CROSSSLOT") {
				from.node.spread.forget()
			}
		case regroup: // by what is known now
		case identify:
			if _, err := lookOnce(); err != nil {
				b.fail(from.node, r.ops, fmt.Errorf("%w: %w", errNoLook, err))
				continue
			}
		case reconnect:
			if from.reconnected() { // so the address itself leads to a replica
				b.fail(from.node, r.ops, r.err)
				continue
			}
			again.dials = nil
			if p := poolsOf(from.node.rdb); p.spare == 0 { // or it gets an old one, whoever else dials meanwhile
				again.dials = &p.dials
			}
		default: // a redirect
			elsewhere = append(elsewhere, r)
			continue
		}
		here = append(here, r.ops...)
	}
	if len(here) > 0 {
		b.fly(again, here)
	}
	if len(elsewhere) > 0 {
		b.follow(again, elsewhere)
	}
}

// reconnected reports whether a resend that was to find another connection has had a new one.
func (to leg) reconnected() bool { return to.dials != nil && *to.dials != poolsOf(to.node.rdb).dials }

// sources says which calls of a round trip carry their script's source. On one
// server the first loads it for the rest. If NOSCRIPT comes back there may be
// several servers, so more carry it each time.
type sources struct {
	known     *sync.Map
	noScripts int
	sent      map[*Script]int
}

func (s *sources) wanted(script *Script) bool {
	if _, known := s.known.Load(script); known && s.noScripts == 0 {
		return false
	}
	if s.sent == nil {
		s.sent = map[*Script]int{}
	}
	s.sent[script]++
	return s.sent[script] <= 1<<(4*min(s.noScripts, 4))
}
