package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
)

const (
	racers = 8
	rounds = 8
)

func roundName(round int) string { return "round/" + strconv.Itoa(round) }

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

func racingTokensNeverFall(p *probe) {
	var tokens, applied atomic.Int64
	p.noErrors(race(racers, func(int) error {
		for range rounds {
			err := p.tryPut(save(tokens.Add(1), anyVersion, "x"))
			if err == nil {
				applied.Add(1)
			} else if !errors.Is(err, fencedstore.ErrFenced) {
				return err
			}
		}
		return nil
	})...)

	list := p.history(fencedstore.Query{})
	if len(list) == 0 || int64(len(list)) != applied.Load() || list[0].Token != tokens.Load() {
		p.Fatalf("%d writes were applied, with tokens up to %d, but the history is %v", applied.Load(), tokens.Load(), list)
	}
	for i := 1; i < len(list); i++ {
		if list[i].Token > list[i-1].Token {
			p.Fatalf("%v was applied after %v", list[i-1], list[i])
		}
	}
}

// Old holders write as fast as they can while a successor fences. Whatever the
// successor read must be the last thing that they wrote.
func nothingLandsAfterFence(p *probe) {
	const zombies, mostWrites = 3, 50
	for round := range rounds {
		name := roundName(round)
		var read fencedstore.Checkpoint
		writing := make(chan struct{}, zombies*mostWrites)
		p.noErrors(race(zombies+1, func(i int) (err error) {
			if i == zombies {
				<-writing
				read, err = p.store.Fence(p.Context(), name, 2)
				return err
			}
			for n := 0; n < mostWrites && err == nil; n++ {
				err = p.tryPut(named(name, save(1, anyVersion, fmt.Sprint(i, n))))
				writing <- struct{}{}
			}
			return ignore(err, fencedstore.ErrFenced)
		})...)
		p.same("Get, against what Fence read", p.get(name), stateOf(read))
	}
}

func racingFirstFences(p *probe) {
	for round := range rounds {
		name := roundName(round)
		p.noErrors(race(racers, func(i int) error {
			return ignore(p.tryFence(name, int64(i+1)), fencedstore.ErrFenced)
		})...)
		p.same("Get", p.get(name), state{Fence: racers})
	}
}

func racingFirstWriters(p *probe) {
	for round := range rounds {
		name := roundName(round)
		errs := race(racers, func(i int) error {
			return p.tryPut(named(name, save(1, 0, strconv.Itoa(i))))
		})
		winner := slices.Index(errs, nil)
		for i, err := range errs {
			if i != winner {
				p.conflict(err, 0, 1)
			}
		}
		p.same("Get", p.get(name), state{true, 1, 1, 1, strconv.Itoa(winner)})
	}
}

// Writers with one token each add a byte, and read again after a conflict.
func noUpdateIsLost(p *probe) {
	const writers = 4
	p.noErrors(race(writers, func(i int) error {
		// Each conflict is another writer's success, which bounds the tries.
		for done, tries := 0, 0; done < rounds; tries++ {
			c, err := p.store.Get(p.Context(), name)
			if ignore(err, fencedstore.ErrNotFound) != nil {
				return err
			}
			err = p.tryPut(save(1, c.Version, string(c.Data)+strconv.Itoa(i)))
			if err == nil {
				done++
			} else if !errors.Is(err, fencedstore.ErrConflict) || tries > writers*rounds {
				return err
			}
		}
		return nil
	})...)
	if got := p.get(name); got.Version != writers*rounds || len(got.Data) != writers*rounds {
		p.Fatalf("after %d appends, Get = %v", writers*rounds, got)
	}
}

func racingCopiesActOnce(p *probe) {
	for round := range int64(rounds) {
		w := keyed(fmt.Sprint("key", round), save(1, round, "once"))
		if round%2 == 1 {
			w.Expect = anyVersion
		}
		p.noErrors(race(racers, func(int) error {
			version, err := p.store.Put(p.Context(), w)
			if err == nil && version != round+1 {
				return fmt.Errorf("a copy of write %d got version %d", round+1, version)
			}
			return err
		})...)
	}
	p.holds(state{true, rounds, 1, 1, "once"})
}

// Writes are cancelled at all stages, and their slices overwritten at once.
func cancelledInFlight(p *probe) {
	for round := range 24 {
		version := int64(round + 1)
		w := write{Name: name, Token: 1, Expect: anyVersion, Data: pattern(round)}
		ctx, cancel := context.WithCancel(p.Context())
		timer := time.AfterFunc(time.Duration(round*round)*5*time.Microsecond, cancel)
		_, err := p.store.Put(ctx, w)
		clear(w.Data)
		timer.Stop()
		cancel()

		w.Data = pattern(round)
		if unknown, ok := errors.AsType[*fencedstore.UnknownOutcomeError](err); ok {
			p.put(keyed(unknown.Key, w), version)
		} else if err != nil {
			p.refused(err, context.Canceled)
			p.put(w, version) // a new key, so the version shows if the first was applied
		}
		p.holds(state{true, version, 1, 1, string(w.Data)})
	}
}

func writerIsSafeForConcurrentUse(p *probe) {
	w, _ := p.open(1)
	p.noErrors(race(racers, func(i int) error {
		for n := range 4 {
			version, err := w.Save(p.Context(), []byte(fmt.Sprint(i, n)))
			if err != nil {
				return err
			}
			if last := w.Last().Version; last < version {
				return fmt.Errorf("after saving version %d, Last has %d", version, last)
			}
		}
		return nil
	})...)
	p.holds(state{true, racers * 4, 1, 1, string(w.Last().Data)})
}
