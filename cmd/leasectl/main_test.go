package main

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

// TestMain puts this binary on PATH as leasectl, and as pgwrite.
func TestMain(m *testing.M) {
	testscript.Main(suite{m}, map[string]func(){"leasectl": main, "pgwrite": pgwrite})
}

var quiet = slog.New(slog.DiscardHandler)

type suite struct{ m *testing.M }

func (s suite) Run() int {
	logging.Disable()
	_ = flag.Set("test.parallel", "8") // as a default: most of these tests only wait
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "FENCEPOST_") && !strings.HasPrefix(name, "FENCEPOST_TEST_") {
			_ = os.Unsetenv(name)
		}
	}
	// Under nohup these are ignored, which leasectl would inherit. Caught ones are not inherited.
	for _, sig := range []os.Signal{syscall.SIGHUP, os.Interrupt} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	// Under -race, every leasectl would otherwise idle for a second as it exits.
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	if _, err := servers.Binary(); err != nil {
		fmt.Println("skipping the tests that need redis-server:", err)
	}
	code := s.m.Run()
	if code != 0 {
		return code
	}
	if err := servertest.Leaks(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}
