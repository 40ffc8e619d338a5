//go:build unix

package supervise

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/guard"
)

// A Supervisor runs jobs, any number at once. It reaps every child of this
// process, so a process has only one. The zero value is ready for use.
type Supervisor struct {
	mu sync.Mutex
	// spared are the guards, and the children that this process was born with.
	// Any other child is what a dead guard has left.
	spared map[int]bool
}

func (s *Supervisor) start(job Job, foreground bool) (*guardProcess, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spared == nil {
		if err := guard.AdoptOrphans(); err != nil {
			return nil, fmt.Errorf("adopt the command's orphans: %w", err)
		}
		s.spared = map[int]bool{}
		for _, pid := range guard.Descendants(os.Getpid()) {
			s.spared[pid] = true
		}
	}
	g, err := startGuard(job, foreground)
	if err != nil {
		return nil, fmt.Errorf("start the guard: %w", err)
	}
	s.spared[g.pid] = true
	return g, nil
}

// forget is for a guard that has exited.
func (s *Supervisor) forget(g *guardProcess) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.spared, g.pid)
	reapStrays()
}

// killStrays kills what dead guards have left, and reports whether there was any.
func (s *Supervisor) killStrays() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	strays := slices.DeleteFunc(guard.Children(os.Getpid()), func(pid int) bool { return s.spared[pid] })
	guard.Group(0).SignalWith(append(strays, guard.Descendants(strays...)...), syscall.SIGKILL)
	reapStrays()
	return len(strays) > 0
}

// reapStrays collects the children that have ended. In a container nobody else may.
func reapStrays() {
	for pid := 1; pid > 0; {
		pid, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
	}
}
