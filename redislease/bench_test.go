package redislease_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// BenchmarkGrant is for profiling. With -cpu 1, 256 goroutines take their own names.
// The difference between its two parts is what watching the server costs.
func BenchmarkGrant(b *testing.B) {
	b.Run("watched", func(b *testing.B) { benchmarkGrant(b, "+info") })
	b.Run("unwatched", func(b *testing.B) { benchmarkGrant(b, "-info") })
}

func benchmarkGrant(b *testing.B, rule string) {
	rdb := servertest.Client(b, servertest.Real(b, "--user", "default", "on", "nopass", "~*", "&*", "+@all", rule))
	c, err := redislease.New(rdb, options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	var names atomic.Int64
	b.ReportAllocs()
	b.SetParallelism(256)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		ctx, name := context.Background(), strconv.FormatInt(names.Add(1), 10)
		for pb.Next() {
			lease, err := c.Acquire(ctx, name)
			if err == nil {
				err = lease.Release(ctx)
			}
			if err != nil {
				b.Error(err)
				return
			}
		}
	})
}

// BenchmarkRenewal reports what a renewal costs Redis, by the number of its name's holders.
func BenchmarkRenewal(b *testing.B) {
	for _, holders := range []int{2, redislease.MaxLimit} {
		b.Run(strconv.Itoa(holders), func(b *testing.B) {
			rdb, ctx := servertest.Client(b, servertest.Real(b)), b.Context()
			c, err := redislease.New(rdb, options{TTL: time.Hour})
			var lease *redislease.Lease
			for i := 0; i < holders && err == nil; i++ {
				lease, err = c.Acquire(ctx, "n", redislease.WithShared())
			}
			if err != nil {
				b.Fatal(err)
			}
			defer c.Close()
			rdb.ConfigResetStat(ctx)
			for b.Loop() {
				if err := lease.Renew(ctx); err != nil {
					b.Fatal(err)
				}
			}
			var calls, micros float64
			if _, err := fmt.Sscanf(rdb.InfoMap(ctx, "commandstats").Item("Commandstats", "cmdstat_evalsha"), "calls=%f,usec=%f", &calls, &micros); err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(micros/calls, "redis-µs/op")
		})
	}
}
