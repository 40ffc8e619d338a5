// Package trial runs one contender through one piece of work, once.
package trial

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/compare/internal/host"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/load"
)

// A Measure is something that a trial can report.
type Measure int

// The measures. An operation is a grant with its release, a whole job, or a save.
const (
	Rate         Measure = iota // operations a second
	WaitP50                     // ms
	WaitP99                     // ms, unfinished waits included
	WaitMax                     // ms, unfinished waits included
	Fairness                    // Jain's index over the workers' grants
	HoldMean                    // ms for which the name was really held
	CallsMean                   // ms that an acquire and its release take together
	ScriptCalls                 // an operation
	ClientCPU                   // µs an operation, or µs a second for each held lease
	ServerCPU                   // as ClientCPU
	Lateness                    // ms from when a dead holder's name was free to its next grant
	Lost                        // leases
	ClientMemory                // bytes a lease
	ServerMemory                // bytes a lease
)

// A Sample is what one trial found.
type Sample struct {
	Values map[Measure]float64
	// Violations counts broken promises, such as two holders at once.
	Violations int64
	// Errors counts failed calls, and Err is the first of them.
	Errors int64
	Err    error
}

// A Server is one of the comparison's own.
type Server struct {
	// Addr is what a contender dials, which may be a relay.
	Addr string
	// Admins reach each Redis master directly. Other servers have none.
	Admins []*redis.Client
}

// usage is a reading of the counters that trials report as differences.
type usage struct {
	at                   time.Time
	clientCPU, serverCPU time.Duration
	scripts, memory      float64
	ofRedis              bool // the server's counters were read
}

func (s Server) usage(ctx context.Context) (u usage, err error) {
	number := func(text string) float64 {
		n, parseErr := strconv.ParseFloat(text, 64)
		err = cmp.Or(err, parseErr)
		return n
	}
	for _, admin := range s.Admins {
		info, infoErr := admin.InfoMap(ctx, "everything").Result()
		err = cmp.Or(err, infoErr)
		u.memory += number(info["Memory"]["used_memory"])
		seconds := number(info["CPU"]["used_cpu_user"]) + number(info["CPU"]["used_cpu_sys"])
		u.serverCPU += time.Duration(seconds * float64(time.Second))
		for _, command := range []string{"eval", "evalsha", "eval_ro", "evalsha_ro", "fcall", "fcall_ro"} {
			if stats, ok := info["Commandstats"]["cmdstat_"+command]; ok {
				calls, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
				u.scripts += number(calls)
			}
		}
	}
	if err != nil {
		return usage{}, fmt.Errorf("read the server's counters: %w", err)
	}
	u.at, u.ofRedis = time.Now(), len(s.Admins) > 0
	u.clientCPU, err = host.CPUTime()
	return u, err
}

// addCosts records what was used between two readings, for each of n units of work.
func addCosts(values map[Measure]float64, from, to usage, n float64) {
	if n == 0 {
		return
	}
	values[ClientCPU] = float64((to.clientCPU - from.clientCPU).Microseconds()) / n
	if to.ofRedis {
		values[ScriptCalls] = (to.scripts - from.scripts) / n
		values[ServerCPU] = float64((to.serverCPU - from.serverCPU).Microseconds()) / n
	}
}

// A Window is the part of a trial that counts. Workers run from before it opens
// until after it closes, so neither connecting nor winding down is measured.
type Window struct {
	WarmUp, Length time.Duration
}

// A tally is what a trial's workers enter.
type tally struct {
	*load.Window
	ledgers []load.Ledger // by name
	errors  load.Errors
}

func newTally(workers, names int) *tally {
	return &tally{Window: load.NewWindow(workers), ledgers: make([]load.Ledger, names)}
}

// measure runs work for each worker, under a context that ends with the window, and returns its measures.
func (t *tally) measure(ctx context.Context, s Server, w Window, work func(ctx context.Context, worker int)) (map[Measure]float64, error) {
	workCtx, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	workers.Go(func() { pause.Together(len(t.Counts), func(worker int) { work(workCtx, worker) }) })
	pause.For(ctx, w.WarmUp)
	from, fromErr := s.usage(ctx)
	t.Open()
	pause.For(ctx, w.Length)
	t.Close()
	to, toErr := s.usage(ctx)
	stop()
	workers.Wait()

	values := map[Measure]float64{
		Rate: t.Rate(), Fairness: t.Fairness(len(t.ledgers)),
		WaitP50: t.Waits.At(50), WaitP99: t.Waits.At(99), WaitMax: t.Waits.At(100),
	}
	// The readings lie a little outside the window, so scale the work to their span.
	addCosts(values, from, to, values[Rate]*to.at.Sub(from.at).Seconds())
	return values, cmp.Or(ctx.Err(), fromErr, toErr)
}

// sample adds violations to those in the ledgers.
func (t *tally) sample(values map[Measure]float64, violations int64) Sample {
	return Sample{values, violations + load.Total(t.ledgers).Violations, t.errors.Count(), t.errors.First()}
}

// goroutines are enough to fill a long link.
const goroutines = 4096
