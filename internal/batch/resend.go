package batch

import (
	"slices"

	"github.com/redis/go-redis/v9"
)

// refusal is a script that Redis turned down before running any of it, which
// is the only kind that is ever sent again.
type refusal struct {
	ops []*Op
	err error
}

type remedy int

const (
	giveUp remedy = iota
	sendSource
	split
	redirect
)

func (b *Batcher) remedy(err error, ops []*Op) remedy {
	switch {
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		return sendSource
	case len(ops) > 1 && (redis.IsTryAgainError(err) || redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "CROSSSLOT")):
		// One key is in mid-migration or forbidden, and must not fail the others.
		return split
	case b.cluster != nil && isRedirect(err):
		return redirect
	}
	return giveUp
}

func (b *Batcher) resend(from leg, refused []refusal) {
	again := from
	again.hops++
	var here [][]*Op
	var elsewhere []refusal
	for _, r := range refused {
		switch b.remedy(r.err, r.ops) {
		case sendSource:
			again.source = true
			here = append(here, r.ops)
		case split:
			here = slices.AppendSeq(here, slices.Chunk(r.ops, 1))
		case redirect, giveUp:
			elsewhere = append(elsewhere, r)
		}
	}
	if len(here) > 0 {
		b.fly(again, here)
	}
	if len(elsewhere) > 0 {
		b.follow(again.hops, elsewhere)
	}
}
