package contract

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestOnlyLargeWritesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, finish := NewTurns(), make(chan struct{})
		var started atomic.Int64
		for range cap(turns) + 3 {
			go turns.Prepare(t.Context(), slowToPrepare, func() {
				started.Add(1)
				<-finish
			})
		}
		if synctest.Wait(); started.Load() != int64(cap(turns)) {
			t.Fatalf("%d began, with %d turns", started.Load(), cap(turns))
		}
		if !turns.Prepare(t.Context(), slowToPrepare-1, func() {}) {
			t.Fatal("a small write was refused")
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if turns.Prepare(ended, slowToPrepare, func() { t.Error("it ran without a turn") }) {
			t.Fatal("a cancelled write was said to be prepared")
		}
		close(finish)
		if synctest.Wait(); started.Load() != int64(cap(turns))+3 {
			t.Fatalf("only %d had a turn", started.Load())
		}
	})
}
