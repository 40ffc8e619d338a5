package suite

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/fencepost/fencepost/faults/internal/check"
	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/faults/internal/rig"
	"github.com/fencepost/fencepost/faults/internal/worker"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/redislease"
)

const (
	deadWaiters = 100
	lineName    = "line"
	lineTTL     = 30 * time.Second
	lineDelay   = 2 * time.Second
	placePeriod = 3 * time.Second
	// atOnce is too soon for a dead waiter's place, or a grant to one, to have expired.
	atOnce = time.Second
	// lineTries allows for a machine so busy that a waiter loses its place, or
	// wakes late. A line that is at fault misses its bound every time.
	lineTries = 3
)

var errTiming = errors.New("timing")

// line is a holder, a hundred waiters that die, and a live one behind them.
type line struct {
	*trial
	crew   *rig.Crew
	spec   worker.Spec
	master *servers.Server
	leases *redislease.Client
}

func runLine(t *trial, layout rig.Layout) (err error) {
	for try := 1; try <= lineTries; try++ {
		err = t.stage(layout, check.Rules{Promises: check.All, TakeoverDelay: lineDelay}, func(servers *rig.Rig, crew *rig.Crew) (err error) {
			l := &line{trial: t, crew: crew, spec: worker.Spec{
				Role: worker.Wait, Servers: servers.Servers(), TTL: lineTTL, TakeoverDelay: lineDelay, Names: []string{lineName},
			}}
			if l.master, _, err = servers.Master(lineName); err != nil {
				return err
			}
			rdb := l.spec.Servers.Redis()
			defer rdb.Close()
			if l.leases, err = redislease.New(rdb, redislease.Options{TTL: time.Hour, Logger: slog.New(slog.DiscardHandler)}); err != nil {
				return err
			}
			defer l.leases.Close()
			return l.play()
		})
		if !errors.Is(err, errTiming) {
			t.summary += fmt.Sprintf(" (try %d)", try)
			break
		}
	}
	return err
}

func (l *line) play() error {
	lease, err := l.leases.Acquire(l.ctx, lineName)
	if err != nil {
		return err
	}
	if err := l.join(deadWaiters); err != nil {
		return err
	}
	doomed := slices.Clone(l.crew.Live)
	if err := l.join(1); err != nil {
		return err
	}
	survivor := l.crew.Live[deadWaiters]
	// Each waiter tells Redis of its subscription in its next heartbeat.
	if err := l.awaitSubscribers(deadWaiters + 1); err != nil {
		return err
	}
	l.pause(placePeriod/3, 2*placePeriod/3)

	l.crew.Note("SIGKILL %d waiters", deadWaiters)
	l.crew.Kill(doomed...)
	if err := l.awaitSubscribers(1); err != nil {
		return err
	}
	status, err := l.leases.Inspect(l.ctx, lineName)
	if err != nil {
		return err
	}
	released := l.crew.Note("the holder releases, with %d places in line", status.Waiters)
	if err := lease.Release(l.ctx); err != nil {
		return err
	}

	err = l.crew.Await(l.ctx, "the live waiter's grant", func() bool {
		return len(survivor.Log.Ops) > 0 && survivor.Log.Ops[0].Return != history.Never
	})
	if err != nil {
		return err
	}
	return l.judge(survivor.Log.Ops[0], released, status.Waiters)
}

func (l *line) judge(grant history.Op, released history.Time, places int) error {
	took := grant.Return.Sub(released)
	l.summary = fmt.Sprintf("behind %d dead waiters, granted %v after the release; the bound is %v", places-1, took.Round(100*time.Microsecond), atOnce)
	switch {
	case grant.Out.Result != history.OK || took < 0:
		return fmt.Errorf("%v after the release, the live waiter had: %v", took, grant)
	case places != deadWaiters+1 || took > atOnce:
		return fmt.Errorf("%w: %s", errTiming, l.summary)
	}
	return nil
}

// join starts n more waiters, and waits until all have a place.
func (l *line) join(n int) (err error) {
	for range n {
		if _, err := l.crew.Start(l.spec); err != nil {
			return err
		}
	}
	waitErr := l.crew.Await(l.ctx, "the waiters to join the line", func() bool {
		var status redislease.Status
		status, err = l.leases.Inspect(l.ctx, lineName)
		return err == nil && status.Waiters == len(l.crew.Live)
	})
	return errors.Join(waitErr, err)
}

// awaitSubscribers waits until the name's master has the subscriptions of n waiters, and the holder's.
func (l *line) awaitSubscribers(n int) (err error) {
	waitErr := l.crew.Await(l.ctx, fmt.Sprint(n, " waiters' subscriptions"), func() bool {
		var counts []any
		counts, err = l.master.Do("PUBSUB", "NUMSUB", keys.Channel(keys.DefaultPrefix, "revoked")).Slice()
		return err == nil && counts[1] == int64(n+1)
	})
	return errors.Join(waitErr, err)
}
