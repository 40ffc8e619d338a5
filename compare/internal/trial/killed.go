package trial

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/host"
	"github.com/fencepost/fencepost/internal/testbed/load"
)

const (
	// victimRole is the holder to be killed.
	victimRole host.Role = "FENCEPOST_COMPARE_VICTIM"

	victimTTL   = 600 * time.Millisecond
	victimNames = 5
	// victimStagger is prime, so that expiries fall at different points of a poller's period.
	victimStagger = 23 * time.Millisecond
	// rounding allows for Redis's answers being whole milliseconds.
	rounding = 2 * time.Millisecond
)

func victimName(i int) string { return "victim/" + strconv.Itoa(i) }

// ServeVictim returns at once unless this process was started by Killed. Then it
// holds names until it is killed or its parent goes, and never returns.
func ServeVictim() {
	victimRole.Serve(func(id, addr string) (string, error) { return "holding", holdNames(id, addr) })
}

func lock(ctx context.Context, client contender.Client, name string) error {
	mutex, err := client.Mutex(ctx)
	if err != nil {
		return err
	}
	return mutex.Lock(ctx, name)
}

func holdNames(id, addr string) error {
	c, err := contender.Find(id)
	if err != nil {
		return err
	}
	client, err := c.Dial(addr, victimTTL)
	if err != nil {
		return err
	}
	for i := range victimNames {
		if err := lock(context.Background(), client, victimName(i)); err != nil {
			return err
		}
		time.Sleep(victimStagger)
	}
	return nil
}

// Killed is work in which a process that holds names is killed while others wait for them.
type Killed struct{}

// Run measures how late each waiter is granted, counted from when Redis says that
// the name is free: at its expiry, and for fencepost after the takeover delay too.
// A grant before that is a violation.
func (Killed) Run(ctx context.Context, s Server, c contender.Contender, _ Window) (Sample, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := c.Dial(s.Addr, 0)
	if err != nil {
		return Sample{}, err
	}
	defer func() { _ = client.Close() }()
	_, kill, err := victimRole.Start(ctx, c.ID, s.Addr)
	if err != nil {
		return Sample{}, fmt.Errorf("the holder to be killed did not take its names: %w", err)
	}

	var (
		found         = newTally(0, 0)
		early         int64
		waiters       sync.WaitGroup
		free, granted [victimNames]time.Time
	)
	for i := range victimNames {
		waiters.Go(func() {
			if err := lock(ctx, client, victimName(i)); err != nil {
				found.errors.Add(err)
				return
			}
			granted[i] = time.Now()
		})
	}
	time.Sleep(victimTTL / 4)
	kill()
	for i := range victimNames {
		// Counting from before the question can only overstate the lateness.
		asked := time.Now()
		left, err := client.FreeIn(ctx, victimName(i))
		if err != nil {
			found.errors.Add(err)
		} else if left > 0 && left < 2*victimTTL {
			// Anything else means that the machine stalled, and the waiter's longer TTL was read.
			free[i] = asked.Add(left)
		}
	}
	waiters.Wait()

	var lateness []time.Duration
	for i := range victimNames {
		if free[i].IsZero() || granted[i].IsZero() {
			continue
		}
		late := granted[i].Sub(free[i])
		if late < -rounding {
			early++
		}
		lateness = append(lateness, late)
	}
	values := map[Measure]float64{}
	if slices.Sort(lateness); len(lateness) > 0 {
		values[Lateness] = load.Millis(lateness[len(lateness)/2])
	}
	return found.sample(values, early), ctx.Err()
}
