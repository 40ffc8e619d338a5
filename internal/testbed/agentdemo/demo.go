// Package agentdemo stages the failures that examples/agent shows, and checks the
// outcome. It knows that example's worker only by what it logs and stores.
package agentdemo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// Example describes the workers.
type Example struct {
	Fleet                  string
	Concurrency, TenantCap int
	TTL, TakeoverDelay     time.Duration
}

// The tenant with slow refunds, and the thread that needs a person.
const busyTenant, largeRefund = "busy/", "quiet/large"

// What the demonstration waits for, or counts, in the workers' lines.
const (
	stalled   = "has paid the refund, and not yet checkpointed it"
	slow      = "is in a slow step"
	repeated  = "so nothing happens twice"
	stopped   = "stops itself"
	refused   = "a bare Put is refused"
	tookOver  = "takes over"
	resumed   = "resumes at"
	finished  = "finishes"
	waiting   = "a person must approve"
	full      = "its tenant is at its cap"
	told      = "is told"
	cancelled = "has saved its step"
	failed    = "fails:" // and so does the demonstration
)

// demo directs the workers. After an error it does nothing more.
type demo struct {
	Example
	*Outside
	url     string
	threads *fleet.Fleet
	began   time.Time
	err     error

	mu       sync.Mutex // keeps lines whole
	out      io.Writer
	timeline child.Transcript
	heard    []string // the lines of the timeline that await has read
}

// Demonstrate runs this program again as three workers, on the Redis at url or else
// on a miniredis. It prints a timeline, and returns an error unless all ends well.
func (e Example) Demonstrate(ctx context.Context, url string, out io.Writer) (err error) {
	server := "your Redis"
	if url == "" {
		mini, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer mini.Close()
		url, server = "redis://"+mini.Addr(), "miniredis"
	}
	d := &demo{Example: e, url: url, out: out, began: time.Now()}
	if d.Outside, err = connect(url, "agent-"+rand.Text()[:8]); err != nil {
		return err
	}
	defer d.Redis.Close()
	if d.threads, err = fleet.New(d.Redis, nil, e.Fleet, fleet.Options{Prefix: d.Prefix}); err != nil {
		return err
	}
	shops, busy := numbered("shop%d/1", 3*e.Concurrency), numbered(busyTenant+"%d", e.TenantCap+1)
	if err := d.threads.Add(ctx, shops...); err != nil {
		return err
	}
	defer d.cleanUp(context.WithoutCancel(ctx))

	fmt.Fprintf(out, "%d threads on 3 worker processes and %s. Leases last %v, and the takeover delay is %v.\n",
		len(shops), server, e.TTL, e.TakeoverDelay)
	fmt.Fprint(out, "The steps are plain deterministic functions: no model is called.\n\n")
	if d.play(ctx, len(shops), busy); d.err != nil {
		return d.err
	}
	return d.check(ctx, slices.Concat(shops, busy, []string{largeRefund}))
}

func numbered(format string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf(format, i+1))
	}
	return names
}

func (d *demo) play(ctx context.Context, shops int, busy []string) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// They start in turn, so that each gets its share of the threads.
	var workers []*child.Process
	var readers sync.WaitGroup
	defer readers.Wait()
	for i, stalls := range []int{d.Concurrency, d.Concurrency, 0} {
		name := fmt.Sprint("worker-", i+1)
		cmd := child.Self(fmt.Sprint(workerVariable, "=", name, " ", d.Prefix, " ", stalls, " ", d.url))
		cmd.Stderr = os.Stderr
		var p *child.Process
		if p, d.err = child.Start(cmd); d.err != nil {
			return
		}
		defer p.Kill()
		readers.Go(func() {
			for line, err := p.Stdout.Line(ctx); err == nil; line, err = p.Stdout.Line(ctx) {
				d.print(name + "  " + line)
			}
		})
		workers = append(workers, p)
		if d.await(ctx, stalled, i*d.Concurrency+stalls); d.err != nil {
			return
		}
	}
	d.do("worker-1  IS KILLED", func() error { return workers[0].Signal(os.Kill) })
	d.do("worker-2  IS FROZEN", workers[1].Freeze)
	d.await(ctx, finished, shops)
	d.do("worker-2  IS WOKEN", workers[1].Thaw)
	d.await(ctx, refused, d.Concurrency)
	d.playUsers(ctx, shops, busy, workers[1:])
	for _, p := range workers[1:] { // shut down, as by a deploy
		d.do("", func() error { return errors.Join(p.Stdin.Close(), p.Wait(ctx)) })
	}
}

// playUsers is the second act, in which nothing fails. done threads have finished before it.
func (d *demo) playUsers(ctx context.Context, done int, busy []string, workers []*child.Process) {
	d.do("", func() error {
		d.mu.Lock()
		fmt.Fprintf(d.out, "\nOne thread needs a person, and a tenant that may run %d threads has %d.\n\n", d.TenantCap, len(busy))
		d.mu.Unlock()
		return d.threads.Add(ctx, largeRefund)
	})
	d.await(ctx, waiting, 1)
	wereFull := len(d.saying(full))
	d.do("", func() error { return d.threads.Add(ctx, busy...) })
	d.await(ctx, slow, d.TenantCap)
	d.await(ctx, full, wereFull+1)
	d.do("a person  "+largeRefund+"  IS APPROVED", func() error {
		return errors.Join(d.Redis.SAdd(ctx, d.approvals(), largeRefund).Err(), d.threads.Add(ctx, largeRefund))
	})
	if d.await(ctx, finished, done+1); d.err != nil {
		return
	}
	thread := d.saying(slow)[0]
	d.do("a person  "+thread+"  IS CANCELLED", func() error { return d.threads.Cancel(ctx, thread, "the customer changed their mind") })
	d.await(ctx, told, 1)
	for _, p := range workers { // a line ends its slow steps
		d.do("", func() error { _, err := fmt.Fprintln(p.Stdin); return err })
	}
	d.await(ctx, cancelled, 1)
	d.await(ctx, finished, done+len(busy))
}

// do acts, after putting what it does in the timeline.
func (d *demo) do(what string, act func() error) {
	if d.err == nil {
		if what != "" {
			d.print(what)
		}
		d.err = act()
	}
}

func (d *demo) print(line string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fmt.Fprintf(d.out, "%5.2fs  %s\n", time.Since(d.began).Seconds(), line)
	fmt.Fprintln(&d.timeline, line)
}

// await waits until n threads have had a line with the text in it.
func (d *demo) await(ctx context.Context, text string, n int) {
	for d.err == nil && len(d.saying(text)) < n {
		line, err := d.timeline.Line(ctx)
		if d.heard = append(d.heard, line); err != nil {
			d.err = fmt.Errorf("waiting for %d threads with the line %q: %w", n, text, err)
		} else if strings.Contains(line, failed) {
			d.err = errors.New(line)
		}
	}
}

// saying returns, in order, the threads that have had a line with the text in it.
func (d *demo) saying(text string) []string {
	threads := map[string]bool{}
	for _, line := range d.heard {
		if strings.Contains(line, text) {
			threads[strings.Fields(line)[1]] = true
		}
	}
	return slices.Sorted(maps.Keys(threads))
}
