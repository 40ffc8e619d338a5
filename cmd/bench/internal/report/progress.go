package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
	"github.com/fencepost/fencepost/internal/testbed/load"
)

// A Console is standard error, with a progress line at its foot if it is a
// terminal. What is written to it appears above that line.
type Console struct {
	out      io.Writer
	terminal bool

	mu    sync.Mutex
	shown int // the width of the progress line
}

// NewConsole wraps out.
func NewConsole(out io.Writer) *Console {
	c := &Console{out: out}
	if file, ok := out.(*os.File); ok {
		info, err := file.Stat()
		c.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return c
}

func (c *Console) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.show("")
	return c.out.Write(text)
}

// Printf writes a line that stays.
func (c *Console) Printf(format string, args ...any) {
	_, _ = fmt.Fprintf(c, "bench: "+format+"\n", args...)
}

// Follow shows a scenario's progress until stop is called.
func (c *Console) Follow(s scenario.Scenario, p *scenario.Progress) (stop func()) {
	if !c.terminal {
		return func() {}
	}
	var (
		started = time.Now()
		stopped = make(chan struct{})
		drawing sync.WaitGroup
	)
	draw := func(line string) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.show(line)
	}
	drawing.Go(func() {
		ticker := time.NewTicker(200 * time.Millisecond)
		defer ticker.Stop()
		for {
			draw(progressLine(s, p, time.Since(started)))
			select {
			case <-ticker.C:
			case <-stopped:
				draw("")
				return
			}
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
	}
}

// show replaces the progress line. It blanks the old one with spaces, which
// every terminal understands.
func (c *Console) show(line string) {
	if c.shown > 0 || line != "" {
		_, _ = io.WriteString(c.out, "\r"+strings.Repeat(" ", c.shown)+"\r"+line)
	}
	c.shown = len(line)
}

func progressLine(s scenario.Scenario, p *scenario.Progress, elapsed time.Duration) string {
	line := fmt.Sprintf("%s %.1fs/%v  grants %s", s.Name, elapsed.Seconds(), s.Duration, load.Whole(p.Grants.Load()))
	for i, n := range []int64{p.Errors.Count(), p.Renewals.Load(), p.Saves.Load()} {
		if n > 0 {
			line += "  " + []string{"errors", "renewals", "saves"}[i] + " " + load.Whole(n)
		}
	}
	// A line that wrapped could not be blanked.
	return line[:min(len(line), 79)]
}
