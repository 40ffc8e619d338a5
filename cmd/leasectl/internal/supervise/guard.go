//go:build unix

package supervise

import (
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/guard"
)

// Supported reports whether this system has process groups.
const Supported = true

// A guardProcess is the caller's end of a guard.
type guardProcess struct {
	pid     int
	socket  *os.File
	reports chan guard.Report // closed once the guard has exited
}

// startGuard needs the Supervisor's lock, or another guard could inherit the socket.
func startGuard(job Job, foreground bool) (*guardProcess, error) {
	program, err := guard.Program()
	if err != nil {
		return nil, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := ends[0], ends[1]
	defer func() { _ = syscall.Close(theirs) }()
	syscall.CloseOnExec(ours)
	if err := syscall.SetNonblock(ours, true); err != nil { // so that reading it takes no thread
		return nil, errors.Join(err, syscall.Close(ours))
	}
	g := &guardProcess{socket: os.NewFile(uintptr(ours), "guard"), reports: make(chan guard.Report)}

	// The socket is inherited under its own number, so it displaces none of the
	// descriptors that the user passed for the command.
	files, descriptor, place := []uintptr{0, 1, 2}, theirs, "background"
	if job.Background != nil {
		syscall.CloseOnExec(theirs)
		files, descriptor = []uintptr{uintptr(theirs), 1, job.Background.Stderr.Fd()}, 0
	}
	if foreground {
		place = guard.Foreground
	}
	env := []string{"GOMAXPROCS=1"} // which keeps it small on a large machine
	for _, variable := range job.Env {
		env = append(env, guard.EnvPrefix+variable)
	}
	args := append([]string{guard.Name, strconv.Itoa(descriptor), place, job.Path}, job.Args...)
	g.pid, err = syscall.ForkExec(program, args, &syscall.ProcAttr{Env: env, Files: files, Sys: &syscall.SysProcAttr{Setpgid: true}})
	if err != nil {
		return nil, errors.Join(err, g.socket.Close())
	}
	go func() { // ends with the guard
		defer close(g.reports)
		guard.Receive(g.socket, g.reports)
		// This fails if reapStrays was first. Once it returns, the guard's children have their new parent.
		for err := error(syscall.EINTR); errors.Is(err, syscall.EINTR); {
			_, err = syscall.Wait4(g.pid, nil, 0, nil)
		}
	}()
	return g, nil
}

// follow gives the guard a schedule. If the guard is dead, its reports say so.
func (g *guardProcess) follow(s Schedule, quiet bool) {
	_ = g.socket.SetWriteDeadline(time.Now().Add(time.Second)) // a frozen guard must not hold us up
	// The clock is read first, so a pause here can only make the times earlier.
	now := guard.Clock()
	_ = guard.Send(g.socket, guard.Order{Term: now + time.Until(s.Term), Kill: now + time.Until(s.Kill), Quiet: quiet})
}
