package contender

import (
	"fmt"
	"slices"
	"time"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/fencepost/fencepost/redislease"
)

// catalog lists every setting. No one setting is best for all work, so each row
// of the comparison runs several and takes the best of each measure.
func catalog() []Contender {
	const ms = time.Millisecond
	return []Contender{
		{ID: Fencepost, Setting: "defaults", Dial: fencepostWith(redislease.Options{}), DialStore: dialFencedStore},
		{ID: Fencepost + "/cohort", Setting: "a 20 ms cohort", Dial: fencepostWith(redislease.Options{Cohort: 20 * ms})},

		{ID: Bare, Setting: "plain commands on go-redis", Dial: bareOn(pooled), DialStore: setOn(pooled)},
		{ID: Bare + "/pipe", Setting: "automatic pipelining", Dial: bareOn(pipelined), DialStore: setOn(pipelined)},
		{ID: Bare + "/pool", Setting: "a connection for each goroutine", Dial: bareOn(widePool), DialStore: setOn(widePool)},
		{ID: Bare + "/duplex", Setting: "full-duplex pipelining", Dial: bareOn(duplex), DialStore: setOn(duplex)},

		{ID: Redsync, Setting: "defaults", Dial: redsyncOn(pooled, 0)},
		{ID: Redsync + "/pipe", Setting: "automatic pipelining", Dial: redsyncOn(pipelined, 0)},
		{ID: Redsync + "/pipe4", Setting: "automatic pipelining, 4 batches at once", Dial: redsyncOn(overlapped(4), 0)},
		{ID: Redsync + "/pipe16", Setting: "automatic pipelining, 16 batches at once", Dial: redsyncOn(overlapped(16), 0)},
		{ID: Redsync + "/duplex", Setting: "full-duplex pipelining", Dial: redsyncOn(duplex, 0)},
		{ID: Redsync + "/rueidis", Setting: "on rueidis, one connection", Dial: dialRedsyncOnRueidis},
		{ID: Redsync + "/1ms", Setting: "retry every 1 ms, automatic pipelining", Dial: redsyncOn(pipelined, ms)},
		{ID: Redsync + "/10ms", Setting: "retry every 10 ms", Dial: redsyncOn(pooled, 10*ms)},

		{ID: Redislock, Setting: "defaults; retry every 100 ms", Dial: redislockOn(pooled, 100*ms)},
		{ID: Redislock + "/pool", Setting: "a connection for each goroutine", Dial: redislockOn(widePool, 100*ms)},
		{ID: Redislock + "/pipe", Setting: "automatic pipelining", Dial: redislockOn(pipelined, 100*ms)},
		{ID: Redislock + "/pipe4", Setting: "automatic pipelining, 4 batches at once", Dial: redislockOn(overlapped(4), 100*ms)},
		{ID: Redislock + "/pipe16", Setting: "automatic pipelining, 16 batches at once", Dial: redislockOn(overlapped(16), 100*ms)},
		{ID: Redislock + "/duplex", Setting: "full-duplex pipelining", Dial: redislockOn(duplex, 100*ms)},
		{ID: Redislock + "/spin", Setting: "retry every 0.1 ms, full-duplex pipelining", Dial: redislockOn(duplex, ms/10)},
		{ID: Redislock + "/100us", Setting: "retry every 0.1 ms, automatic pipelining", Dial: redislockOn(pipelined, ms/10)},
		{ID: Redislock + "/1ms", Setting: "retry every 1 ms, automatic pipelining", Dial: redislockOn(pipelined, ms)},
		{ID: Redislock + "/10ms", Setting: "retry every 10 ms", Dial: redislockOn(pooled, 10*ms)},

		{ID: Rueidislock, Setting: "defaults", Dial: rueidislockWith(rueidislock.LockerOption{})},
		{ID: Rueidislock + "/1key", Setting: "one key, NOLOOP tracking", Dial: rueidislockWith(oneKey(rueidis.ClientOption{}))},
		{ID: Rueidislock + "/nocache", Setting: "one key, no tracking", Dial: rueidislockWith(oneKey(rueidis.ClientOption{DisableCache: true}))},
		{ID: Rueidislock + "/flush", Setting: "one key, no tracking, 20 µs flush delay", Dial: rueidislockWith(
			oneKey(rueidis.ClientOption{DisableCache: true, MaxFlushDelay: 20 * time.Microsecond}))},

		{ID: Etcd, Setting: "concurrency.Mutex, one member", Backend: OnEtcd, Dial: dialEtcd},
		{ID: Etcd + "/nosync", Setting: "concurrency.Mutex, one member, no fsync", Backend: OnEtcdUnsynced, Dial: dialEtcd},

		{ID: Postgres, Setting: "advisory locks, a connection for each goroutine", Backend: OnPostgres, Dial: postgresWith(256, false)},
		{ID: Postgres + "/pool16", Setting: "advisory locks, 16 connections", Backend: OnPostgres, Dial: postgresWith(16, false)},
		{ID: Postgres + "/txn", Setting: "one transaction, sent as two batches", Backend: OnPostgres, Dial: postgresWith(256, true)},
	}
}

// oneKey is rueidislock as its README advises for one server. TryNextAfter also
// bounds each call, and at its default of 20 ms a busy client throws grants away.
func oneKey(client rueidis.ClientOption) rueidislock.LockerOption {
	return rueidislock.LockerOption{ClientOption: client, KeyMajority: 1, NoLoopTracking: true, TryNextAfter: time.Second}
}

// Ours returns fencepost in each of its settings.
func Ours() []Contender {
	return slices.DeleteFunc(catalog(), func(c Contender) bool { return !c.IsOurs() })
}

// Find returns the contender with the given ID.
func Find(id string) (Contender, error) {
	for _, c := range catalog() {
		if c.ID == id {
			return c, nil
		}
	}
	return Contender{}, fmt.Errorf("no contender is called %q", id)
}
