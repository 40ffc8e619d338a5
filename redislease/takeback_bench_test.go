package redislease_test

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// BenchmarkTakeBack times one client's taking back of 100,000 leases, from when the new server is up.
func BenchmarkTakeBack(b *testing.B) {
	const leases = 100_000
	server := servertest.Real(b)
	var retaken atomic.Int64
	c, err := redislease.New(servertest.Client(b, server), options{Logger: slog.New(slog.DiscardHandler), OnEvent: func(e redislease.Event) {
		if e.Kind == redislease.TakenBack {
			retaken.Add(1)
		}
	}})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	var takers errgroup.Group
	takers.SetLimit(512)
	for i := range leases {
		takers.Go(func() error {
			_, err := c.TryAcquire(b.Context(), fmt.Sprint("thread/", i))
			return err
		})
	}
	if err := takers.Wait(); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		b.StopTimer()
		retaken.Store(0)
		if err := server.RestartEmpty(); err != nil {
			b.Fatal(err)
		}
		b.StartTimer()
		for began := time.Now(); retaken.Load() < leases; time.Sleep(time.Millisecond) {
			if time.Since(began) > servertest.Patience {
				b.Fatalf("only %d were taken back", retaken.Load())
			}
		}
	}
}
