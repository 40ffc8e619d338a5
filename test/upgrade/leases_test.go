package upgrade_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/test/upgrade/worker"
)

const hot = "hot"

func inEachTokenMode(t *testing.T, test func(*testing.T, worker.Config)) {
	t.Parallel()
	for _, mode := range []redislease.TokenMode{redislease.TokensClock, redislease.TokensCounter} {
		t.Run(mode.String(), func(t *testing.T) { test(t, worker.Config{Tokens: mode}) })
	}
}

// follows checks that token may be the next after last: above it, and in
// counter mode by exactly one.
func follows(c worker.Config, last, token int64) error {
	if token <= last || c.Tokens == redislease.TokensCounter && token != last+1 {
		return fmt.Errorf("token %d came after %d", token, last)
	}
	return nil
}

type turn struct {
	place int
	grant worker.Grant
	err   error
}

// join puts p at the given place in the line, counted from 1, and sends its grant to turns.
func join(t *testing.T, p *process, place int, turns chan<- turn) {
	t.Helper()
	joinFor(t, p, worker.Ask{Name: hot}, place, turns)
}

func joinFor(t *testing.T, p *process, ask worker.Ask, place int, turns chan<- turn) {
	t.Helper()
	go func() {
		g, err := try[worker.Grant](p, "Acquire", ask)
		turns <- turn{place, g, err}
	}()
	servertest.Eventually(t, fmt.Sprint("a line of ", place), func() bool { return p.inspect(hot).Waiters == place })
}

func TestL8TakingTurnsWithNoLine(t *testing.T) {
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		bothWays(t, c, func(t *testing.T, a, b *process) {
			var last int64
			for _, pair := range [][2]*process{{a, b}, {b, a}, {b, a}, {a, b}, {a, b}, {b, a}} {
				holder, other := pair[0], pair[1]
				g := call[worker.Grant](holder, "Acquire", worker.Ask{Name: hot, Label: "a label", Try: true})
				must(t, follows(c, last, g.Token))
				last = g.Token

				refuse[worker.Grant](other, "Acquire", worker.Ask{Name: hot, Try: true}, redislease.ErrHeld)
				call[none](holder, "Renew", g)
				seen := other.inspect(hot)
				seen.Remaining, seen.HeldFor = 0, 0
				want(t, "the other version's view", seen, redislease.Status{
					Name: hot, State: redislease.Held, Owner: holder.owner, Label: "a label", Token: g.Token,
					TTL: 30 * time.Second, TakeoverDelay: 10 * time.Second, Holders: 1, Limit: 1, LastToken: g.Token,
				})
				holder.release(g)
				want(t, "after the release", other.inspect(hot).State, redislease.Free)
			}
		})
	})
}

// The line has every kind of hand-off: old to old, old to new, and so on.
func TestL8OneLineInOrder(t *testing.T) {
	inOrder := func(c worker.Config, length int) func(*testing.T, *process, *process) {
		return func(t *testing.T, a, b *process) {
			at := func(place int) *process { return []*process{a, b, b, a}[place%4] }
			g, turns := a.acquire(hot), make(chan turn, length)
			for place := 1; place <= length; place++ {
				join(t, at(place), place, turns)
			}
			for place := 1; place <= length; place++ {
				want(t, "grants while the name is held", len(turns), 0)
				at(place - 1).release(g)
				refuse[worker.Grant](at(place+2), "Acquire", worker.Ask{Name: hot, Try: true}, redislease.ErrHeld)
				next := servertest.Receive(t, "the next grant", turns)
				must(t, next.err)
				want(t, "the place that was served", next.place, place)
				must(t, follows(c, g.Token, next.grant.Token))
				g = next.grant
				call[none](at(place), "Renew", g)
			}
			at(length).release(g)
			want(t, "in the end", b.inspect(hot).State, redislease.Free)
		}
	}
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		bothWays(t, c, inOrder(c, 24))
		t.Run("without Pub/Sub", func(t *testing.T) {
			c.Username, c.Password = deaf, deaf
			released, current := sideBySide(t, c)
			released.mayWarn, current.mayWarn = true, true
			inOrder(c, 4)(t, released, current)
		})
	})
}

// If hand-off messages did not cross versions, each of these hundreds of
// hand-offs would wait for a heartbeat, and the test would run out of patience.
func TestL8OneHolderOfAHotName(t *testing.T) {
	const callers, grants = 4, 600
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		released, current := sideBySide(t, c)
		var (
			holder    sync.Mutex // stands for the lease, and guards what follows
			last      int64
			lastOwner string
			handOffs  = map[string]int{}
			granted   atomic.Int64
		)
		takeTurn := func(p *process) error {
			g, err := try[worker.Grant](p, "Acquire", worker.Ask{Name: hot})
			if err != nil {
				return err
			}
			if !holder.TryLock() {
				return fmt.Errorf("the %s version got token %d while another held the name", p.owner, g.Token)
			}
			_, err = try[none](p, "Renew", g)
			err = errors.Join(err, follows(c, last, g.Token))
			handOffs[lastOwner+" to "+p.owner]++
			last, lastOwner = g.Token, p.owner
			holder.Unlock()
			_, releaseErr := try[none](p, "Release", g)
			return errors.Join(err, releaseErr)
		}

		// Everyone is in line before the first turn, however slowly a process starts.
		first := released.acquire(hot)
		last, lastOwner = first.Token, released.owner
		ended := make(chan error, 2*callers)
		for i := range cap(ended) {
			p := []*process{released, current}[i%2]
			go func() {
				var err error
				for err == nil && granted.Add(1) <= grants {
					err = takeTurn(p)
				}
				ended <- err
			}()
			servertest.Eventually(t, "a place in line", func() bool { return p.inspect(hot).Waiters == i+1 })
		}
		released.release(first)
		for range cap(ended) {
			must(t, servertest.Receive(t, "the last turns", ended))
		}
		if handOffs["old to new"] < callers || handOffs["new to old"] < callers-1 {
			t.Errorf("too few hand-offs crossed versions: %v", handOffs)
		}
		t.Log(handOffs)
	})
}

func TestL8WaiterThatLeavesIsPassedOver(t *testing.T) {
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		bothWays(t, c, func(t *testing.T, a, b *process) {
			g, turns := a.acquire(hot), make(chan turn, 1)
			refuse[worker.Grant](b, "Acquire", worker.Ask{Name: hot, WaitLimit: time.Second}, redislease.ErrHeld)
			servertest.Eventually(t, "an empty line", func() bool { return a.inspect(hot).Waiters == 0 })
			join(t, b, 1, turns)
			a.release(g)
			next := servertest.Receive(t, "the grant", turns)
			must(t, next.err)
			must(t, follows(c, g.Token, next.grant.Token))
		})
	})
}

func TestL8TokensGoOnFromAMinimum(t *testing.T) {
	const ahead = 1 << 52 // of the clock
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		bothWays(t, c, func(t *testing.T, a, b *process) {
			b.release(b.acquire(hot))
			a.release(call[worker.Grant](a, "Acquire", worker.Ask{Name: hot, MinToken: ahead}))
			for i, p := range []*process{b, a, b} {
				g := p.acquire(hot)
				want(t, "the token", g.Token, ahead+int64(i)+1)
				p.release(g)
			}
		})
	})
}

func TestL8RevokeReachesTheOtherVersion(t *testing.T) {
	bothWays(t, worker.Config{}, func(t *testing.T, a, b *process) {
		a.mayWarn = true
		g := a.acquire(hot)
		call[none](b, "Revoke", g)
		want(t, "revoked", a.inspect(hot).Revoked, true)
		refuse[none](a, "Renew", g, redislease.ErrLost)
	})
}

func TestL8KilledHolderIsWaitedOut(t *testing.T) {
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		c.TTL = 3 * time.Second
		bothWays(t, c, func(t *testing.T, a, b *process) {
			a.mayWarn, b.mayWarn = true, true
			asked := time.Now()
			dead := a.acquire(hot)
			a.Kill()
			next := b.acquire(hot)
			if waited := time.Since(asked); waited < c.TTL+c.TTL/3 {
				t.Errorf("granted after %v, within the dead holder's TTL and takeover delay", waited)
			}
			must(t, follows(c, dead.Token, next.Token))
		})
	})
}
