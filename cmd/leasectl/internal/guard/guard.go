//go:build unix

package guard

import (
	"errors"
	"math"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// mostUnsent bounds the reports that wait for a frozen caller. Past it the command's
// stops are left out, so that watch never has to wait.
const mostUnsent = 8

// An init runs on the main thread, which the command's parent-death signal needs too.
func init() {
	if len(os.Args) > 4 && os.Args[0] == Name {
		run(os.Args[1], os.Args[2] == Foreground, os.Args[3], os.Args[4:])
		syscall.Exit(0)
	}
}

func run(descriptor string, foreground bool, path string, args []string) {
	fd, err := strconv.Atoi(descriptor)
	if err != nil {
		return
	}
	syscall.CloseOnExec(fd)
	_ = syscall.SetNonblock(fd, true) // which only saves a thread
	socket, orders := os.NewFile(uintptr(fd), "caller"), make(chan Order)
	go func() { // ends with the process
		Receive(socket, orders)
		close(orders)
	}()

	first, open := <-orders
	pid, err := 0, error(syscall.ETIMEDOUT)
	if open && Clock() < first.Term {
		pid, err = start(path, args, fd == 0, foreground)
	}
	reports := make(chan Report, 2*mostUnsent)
	if err != nil {
		number, _ := errors.AsType[syscall.Errno](err)
		reports <- Report{Failed, int64(number)}
		close(reports)
	} else {
		// A service manager signals every process of a unit; the guard must see the
		// others out. Any sooner, and the command would inherit this.
		signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGPIPE)
		reports <- Report{Started, int64(pid)}
		go watch(pid, first, orders, reports)
	}
	for report := range reports {
		_ = Send(socket, report) // the caller's death shows in orders
	}
	_ = Send(socket, Report{Kind: Gone})
}

// start starts the command as the leader of a new group.
func start(path string, args []string, noInput, foreground bool) (pid int, err error) {
	if err := AdoptOrphans(); err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: foreground}}
	dieWithParent(attr.Sys)
	for _, entry := range os.Environ() {
		if variable, ok := strings.CutPrefix(entry, EnvPrefix); ok {
			attr.Env = append(attr.Env, variable)
		}
	}
	switch {
	case noInput:
		var null int
		null, err = syscall.Open(os.DevNull, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		attr.Files[0] = uintptr(null)
	case foreground:
		attr.Sys.Ctty, err = syscall.Open("/dev/tty", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	}
	if err != nil {
		return 0, err
	}
	if pid, err = syscall.ForkExec(path, args, attr); errors.Is(err, syscall.ENOEXEC) {
		// A script with no #! line, which execvp would also give to the shell.
		return syscall.ForkExec("/bin/sh", append([]string{"sh", path}, args[1:]...), attr)
	}
	return pid, err
}

// reap passes on what happens to the leader, and closes changes when this process
// has no child left. Where it adopts orphans, it then has no descendant either.
func reap(leader int, changes chan<- syscall.WaitStatus) {
	defer close(changes)
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.ECHILD):
			return
		case pid == leader:
			changes <- status
			if status.Exited() || status.Signaled() {
				leader = 0 // its id is free
			}
		}
	}
}

// watch follows orders until nothing of the command is left, and then closes reports.
func watch(leader int, order Order, orders <-chan Order, reports chan<- Report) {
	defer close(reports)
	const never = time.Duration(math.MaxInt64)
	changes := make(chan syscall.WaitStatus)
	go reap(leader, changes)

	group, ended := Group(leader), false
	for changes != nil || group != 0 {
		wait := min(order.Term, order.Kill) - Clock()
		if ended {
			wait = min(wait, PollEvery)
		}
		select {
		case next, open := <-orders:
			switch {
			case !open:
				orders, order = nil, Order{Term: never}
			case order.Term == never: // SIGTERM has been sent
				order.Kill = min(order.Kill, next.Kill)
			default:
				order = next
			}
		case status, open := <-changes:
			if !open {
				changes = nil
			} else if ended = status.Exited() || status.Signaled(); ended || len(reports) < mostUnsent {
				reports <- Report{Changed, int64(status)}
			}
		case <-time.After(wait):
			switch now := Clock(); {
			case now < min(order.Term, order.Kill):
			case order.Term != never:
				if order.Term = never; !order.Quiet {
					reports <- Report{Kind: Fired}
				}
				// A suspended process cannot act on SIGTERM.
				group.SignalWith(Descendants(os.Getpid()), syscall.SIGTERM, syscall.SIGCONT)
			default:
				group.SignalWith(Descendants(os.Getpid()), syscall.SIGKILL)
				order.Kill = now + PollEvery // for any that were missed
			}
		}
		if ended {
			group.ForgetIfGone()
		}
	}
}
