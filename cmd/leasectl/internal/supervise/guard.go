//go:build unix

package supervise

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// An order goes to the guard in one write, so two writers never interleave.
type order struct {
	Kind       int64
	Group      int64
	Term, Kill time.Duration // on the system clock
}

const (
	orderGroup = iota + 1
	orderSchedule
	orderSweep // a schedule whose running out is no news
	orderDismiss
)

func (o order) send(w io.Writer) error { return binary.Write(w, binary.NativeEndian, o) }

// systemClock is monotonic and, unlike package time's, the same in every process.
func systemClock() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		panic(err) // the death of either process kills the group
	}
	return time.Duration(now.Nano())
}

// A guard is the caller's end of the guard process.
type guard struct {
	orders *os.File
	// fired is closed when a schedule runs out, and dead when the guard has exited.
	fired, dead chan struct{}
}

func startGuard() (*guard, error) {
	program, err := self()
	if err != nil {
		return nil, err
	}
	theirOrders, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirOrders.Close()
	reports, theirReports, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, orders.Close())
	}
	defer theirReports.Close()

	cmd := &exec.Cmd{
		Path: program, Args: []string{guardName}, Stdin: theirOrders, Stdout: theirReports,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, orders.Close(), reports.Close())
	}
	g := &guard{orders: orders, fired: make(chan struct{}), dead: make(chan struct{})}
	go func() { // ends with the guard
		defer close(g.dead)
		defer reports.Close()
		if n, _ := reports.Read(make([]byte, 1)); n > 0 {
			close(g.fired)
			_, _ = io.Copy(io.Discard, reports)
		}
		_ = cmd.Wait() // fails if reap was first
	}()
	return g, nil
}

// follow gives the guard a schedule. If the guard is dead, g.dead says so.
func (g *guard) follow(kind int64, s Schedule) {
	// The clock is read first, so a pause here can only make the times earlier.
	now := systemClock()
	_ = order{Kind: kind, Term: now + time.Until(s.Term), Kill: now + time.Until(s.Kill)}.send(g.orders)
}

// end waits for the guard to exit. Unless the group is gone, it kills it first.
func (g *guard) end(groupGone bool) {
	if groupGone {
		_ = order{Kind: orderDismiss}.send(g.orders)
	}
	_ = g.orders.Close()
	select {
	case <-g.dead:
	case <-time.After(patience):
	}
}

func (g *guard) hasFired() bool {
	select {
	case <-g.fired:
		return true
	default:
		return false
	}
}

// runGuard is the guard process. Orders come on stdin, and a byte on stdout
// reports that a schedule has run out.
func runGuard() {
	// A service manager signals every process of a unit; the guard must see the others out.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGPIPE)
	orders := make(chan order)
	go func() { // ends with the process
		defer close(orders)
		for o := (order{}); binary.Read(os.Stdin, binary.NativeEndian, &o) == nil; {
			orders <- o
		}
	}()

	const never = time.Duration(math.MaxInt64)
	var (
		members    group
		term, kill = never, never
		stopping   bool
		report     bool
	)
	for {
		var due <-chan time.Time
		if members != 0 {
			due = time.After(min(term, kill) - systemClock())
		}
		select {
		case o, open := <-orders:
			switch {
			case !open:
				members.signal(syscall.SIGKILL)
				return
			case o.Kind == orderDismiss:
				return
			case o.Kind == orderGroup:
				members = group(o.Group)
			case stopping:
				kill = min(kill, o.Kill)
			default:
				term, kill, report = o.Term, o.Kill, o.Kind == orderSchedule
			}
		case <-due:
			if stopping {
				members.signal(syscall.SIGKILL)
				kill = never
				continue
			}
			stopping, term = true, never
			if report {
				_, _ = os.Stdout.Write([]byte{1})
			}
			members.signal(syscall.SIGTERM)
			members.signal(syscall.SIGCONT) // a suspended process cannot act on SIGTERM
		}
	}
}
