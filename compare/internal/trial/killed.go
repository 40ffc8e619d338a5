package trial

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fencepost/fencepost/compare/internal/contender"
)

const (
	// victimVariable, set to a contender and an address, makes this program the holder to be killed.
	victimVariable = "FENCEPOST_COMPARE_VICTIM"
	victimTTL      = 600 * time.Millisecond
	victimNames    = 5
	// victimStagger is prime, so that expiries fall at different points of a poller's period.
	victimStagger = 23 * time.Millisecond
	// rounding allows for Redis's answers being whole milliseconds.
	rounding = 2 * time.Millisecond
)

func victimName(i int) string { return "victim/" + strconv.Itoa(i) }

// ServeVictim returns at once unless this process was started by Killed. Then it
// holds names until it is killed or its parent goes, and never returns.
func ServeVictim() {
	id, addr, ok := strings.Cut(os.Getenv(victimVariable), " ")
	if !ok {
		return
	}
	if err := holdNames(id, addr); err != nil {
		fmt.Fprintln(os.Stderr, "compare: the holder to be killed:", err)
		os.Exit(1)
	}
	fmt.Println("holding")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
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
		if err := client.Mutex(victimName(i)).Lock(context.Background()); err != nil {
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
	kill, err := startVictim(ctx, c.ID, s.Addr)
	if err != nil {
		return Sample{}, err
	}

	var (
		found         faults
		waiters       sync.WaitGroup
		free, granted [victimNames]time.Time
	)
	for i := range victimNames {
		waiters.Go(func() {
			if err := client.Mutex(victimName(i)).Lock(ctx); err != nil {
				found.fail(err)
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
			found.fail(err)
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
			found.violate()
		}
		lateness = append(lateness, late)
	}
	values := map[Measure]float64{}
	if slices.Sort(lateness); len(lateness) > 0 {
		values[Lateness] = millis(lateness[len(lateness)/2])
	}
	return found.sample(values), ctx.Err()
}

// startVictim returns once a second copy of this program holds the names.
func startVictim(ctx context.Context, id, addr string) (kill func(), err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Env = append(os.Environ(), victimVariable+"="+id+" "+addr)
	cmd.Stderr = os.Stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		kill()
		return nil, fmt.Errorf("the holder to be killed did not take its names: %w", err)
	}
	return kill, nil
}
