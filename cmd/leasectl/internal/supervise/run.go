//go:build unix

package supervise

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/guard"
)

const (
	// patience is how long a process may take to die of SIGKILL before we give up on it.
	patience    = 10 * time.Second
	lingerAfter = time.Second
)

// Run starts the job, and returns when nothing of it is left or, unless it is a
// background job, when what is left cannot be killed.
func (s *Supervisor) Run(job Job) (_ Result, err error) {
	jobControl := make(chan os.Signal, 4)
	r := &running{supervisor: s, job: job, terminal: &terminal{}}
	if job.Background == nil {
		signal.Notify(jobControl, syscall.SIGTSTP, syscall.SIGCONT)
		defer signal.Stop(jobControl)
		r.terminal = openTerminal()
		defer r.terminal.close()
	}
	if r.guard, err = s.start(job, r.terminal.prepareToLend()); err != nil {
		return Result{Gone: true}, err
	}
	defer r.guard.socket.Close()
	if job.Background == nil {
		// Taking the terminal back raises SIGTTOU. Ignoring it any sooner would be inherited.
		signal.Ignore(syscall.SIGTTOU)
	}
	r.reschedule()
	err = r.watch(jobControl)
	r.terminal.takeBack(true)
	return r.result, err
}

// running is the state of a started job. One goroutine owns it.
type running struct {
	supervisor *Supervisor
	job        Job
	guard      *guardProcess
	terminal   *terminal
	group      guard.Group
	result     Result
	err        error // why the command did not start, or was killed

	killAt      time.Time
	fired       bool      // the guard has sent SIGTERM
	exitedAt    time.Time // of the command itself
	interrupted bool      // it was asked to end, or died of a signal
	stopBy      time.Time // when a command that Stop has told to end is killed
	sweepBy     time.Time // when the rest of an interrupted command is killed
}

func (r *running) watch(jobControl <-chan os.Signal) error {
	// Signals wait until there is a command to pass them to.
	var signals, control <-chan os.Signal
	var stop <-chan struct{}
	var killing time.Time
	for reports := r.guard.reports; ; {
		wait := time.Until(r.killAt)
		if wait <= 0 || !r.exitedAt.IsZero() {
			wait = guard.PollEvery
		}
		select {
		case <-r.job.Changed:
			r.reschedule()
		case sig := <-signals:
			r.forward(sig)
		case <-stop:
			stop, r.stopBy = nil, time.Now().Add(r.job.Grace)
			if time.Now().Before(r.job.Schedule().Term) { // or the guard sends it
				r.forward(syscall.SIGTERM)
			}
			r.reschedule()
		case sig := <-control:
			r.continueOrSuspend(sig)
		case report, open := <-reports:
			if report.Kind == guard.Started {
				signals, control, stop = r.job.Signals, jobControl, r.job.Stop
			}
			if r.note(report); !open {
				if r.supervisor.forget(r.guard); r.result.Gone {
					return r.err
				}
				reports, r.killAt = nil, time.Now()
				r.err = errors.New("the guard process died, so the command was killed")
			}
		case <-time.After(wait):
		}

		if !r.exitedAt.IsZero() || reports == nil {
			r.group.ForgetIfGone()
		}
		// Patience is counted from here, since we may have been frozen until now.
		if killing.IsZero() && !time.Now().Before(r.killAt) {
			killing = time.Now()
		}
		switch {
		case r.result.Gone: // the guard is about to exit
		case !killing.IsZero() && time.Since(killing) > patience && r.job.Background == nil:
			return errors.Join(r.err, errors.New("some of the command's processes are still there after SIGKILL"))
		case reports == nil:
			if r.group.Signal(syscall.SIGKILL); !r.supervisor.killStrays() && r.group == 0 {
				r.result.Gone = true
				return r.err
			}
		case !killing.IsZero():
			// The guard does the same; either may be the one that is frozen.
			r.result.Stopped = r.result.Stopped || r.sweepBy.IsZero()
			r.signalAll(syscall.SIGKILL)
			_ = syscall.Kill(r.guard.pid, syscall.SIGCONT)
		case !r.exitedAt.IsZero():
			r.tendLeftovers()
		}
	}
}

func (r *running) note(report guard.Report) {
	switch report.Kind {
	case guard.Started:
		r.group, r.result.Started = guard.Group(report.Value), true
	case guard.Failed:
		cause := syscall.Errno(report.Value)
		if r.err = fmt.Errorf("cannot run %q: %w", r.job.Path, cause); cause == syscall.ETIMEDOUT {
			r.err = errors.New("time ran out before the command could start")
		} else if r.result.Status = StatusCannotRun; cause == syscall.ENOENT {
			r.result.Status = StatusNotFound
		}
	case guard.Changed:
		r.leaderChanged(syscall.WaitStatus(report.Value))
	case guard.Fired:
		r.fired, r.result.Stopped = true, true
	case guard.Gone:
		r.result.Gone = true
	}
}

func (r *running) signalAll(signals ...syscall.Signal) {
	r.group.SignalWith(guard.Descendants(r.guard.pid), signals...)
}

func (r *running) reschedule() {
	s := r.job.Schedule()
	if !r.stopBy.IsZero() {
		s = Schedule{Term: earlier(s.Term, r.stopBy), Kill: earlier(s.Kill, r.stopBy)}
	}
	if !r.sweepBy.IsZero() {
		s = Schedule{Term: time.Now(), Kill: earlier(s.Kill, r.sweepBy)}
	}
	if !r.killAt.IsZero() && (r.fired || time.Now().After(r.killAt)) {
		s.Kill = earlier(s.Kill, r.killAt)
	}
	r.killAt = s.Kill
	r.guard.follow(s, !r.sweepBy.IsZero())
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func (r *running) forward(sig os.Signal) {
	number, _ := sig.(syscall.Signal)
	if _, ending := Ending(sig); ending {
		r.interrupted = true
		r.signalAll(number, syscall.SIGCONT)
	} else {
		r.group.Signal(number)
	}
}

func (r *running) continueOrSuspend(sig os.Signal) {
	switch {
	case sig == syscall.SIGTSTP:
		r.suspend()
	case time.Now().Before(r.killAt): // an overdue group must not run again
		r.terminal.resume(r.group)
	}
}

// suspend answers SIGTSTP. The group must not be stopped without us, since we
// would renew its lease for ever.
func (r *running) suspend() {
	if r.terminal.file == nil {
		return // no shell would continue us
	}
	r.group.Signal(syscall.SIGTSTP)
	if !r.exitedAt.IsZero() { // there is no leader whose stopping we could follow
		r.terminal.suspended(r.group, syscall.SIGTSTP)
	}
}

func (r *running) leaderChanged(status syscall.WaitStatus) {
	switch {
	case status.Exited():
		r.result.Status = status.ExitStatus()
	case status.Signaled():
		r.result.Status = 128 + int(status.Signal())
		r.result.keyboardInterrupt = status.Signal() == syscall.SIGINT && r.terminal.lent && !r.interrupted
		r.interrupted = true
	default:
		// The BSDs' Stopped and StopSignal leave out SIGSTOP.
		sig := syscall.SIGSTOP
		if status.Stopped() {
			sig = status.StopSignal()
		}
		r.terminal.suspended(r.group, sig)
		return
	}
	r.exitedAt = time.Now()
	r.terminal.wanted = false
	r.terminal.takeBack(status.Signaled())
}

// tendLeftovers deals with processes that outlive the command. After a normal
// exit they are part of its work; after an interruption, nobody wants them.
func (r *running) tendLeftovers() {
	switch {
	case !r.sweepBy.IsZero(), r.fired:
	case r.interrupted:
		r.sweepBy = time.Now().Add(r.job.Grace)
		r.reschedule()
	case r.job.Lingering != nil && time.Since(r.exitedAt) > lingerAfter:
		r.job.Lingering()
		r.job.Lingering = nil
	}
}
