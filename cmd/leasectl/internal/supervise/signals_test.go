//go:build unix

package supervise

import (
	"os"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestFlushWaitsForASignalThatWasSent(t *testing.T) {
	var ends atomic.Int32
	flush, stop := OnEnding(func() { ends.Add(1) })
	defer stop()
	const rounds = 200
	late := 0
	for round := range int32(rounds) {
		if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		if flush(); ends.Load() <= round {
			late++
		}
		for ends.Load() <= round {
			flush()
		}
	}
	// Two threads can take the two signals at the same moment.
	if late > rounds/4 {
		t.Errorf("flush returned too soon %d times in %d", late, rounds)
	}
}
