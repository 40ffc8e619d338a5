package fleet

import (
	"errors"
	"log/slog"
	"strconv"
	"time"
)

// EventKind says what happened to a name on this worker.
type EventKind int

// Each Started is followed by one of Finished, Slept, Failed, Interrupted,
// Cancelled and Superseded, unless the handler outlasts Run.
const (
	// Started comes just before the handler is called.
	Started EventKind = iota + 1
	// Finished means that the handler returned nil and the set took its word.
	Finished
	// Failed means that an error or a panic cost the name an attempt.
	Failed
	// Interrupted means that the run ended through no fault of the name, as in
	// a shutdown or an outage. The name runs again, and no attempt is used.
	Interrupted
	// Superseded means that the set refused the run's outcome, because the name
	// had been taken over or removed, or with an error that lasted.
	Superseded
	// GaveUp means that the name has been parked. It follows Failed, or comes
	// alone when this worker found that the last attempt had crashed.
	GaveUp
	// Slept means that the handler returned [After] and the set took its word.
	Slept
	// Cancelled means that [Fleet.Cancel] ended the run, whatever its handler returned.
	// It comes alone if the handler had not been called yet.
	Cancelled
	// SlowedDown means that five different names have failed in a row on this
	// worker, which now takes one name a second.
	SlowedDown
	// Recovered means that a run has succeeded since SlowedDown.
	Recovered
	// DataLost means that Redis has lost some of the fleet's data. Err says what
	// was found, and Name is empty unless that concerns one name.
	DataLost
	// ServerChanged is about no name: see Event.Change.
	ServerChanged
)

// String returns the kind in lower case, such as "started".
func (k EventKind) String() string {
	words := [...]string{"started", "finished", "failed", "interrupted", "superseded", "gave up", "slept", "cancelled", "slowed down", "recovered", "data lost", "server changed"}
	if k < Started || int(k) > len(words) {
		return "EventKind(" + strconv.Itoa(int(k)) + ")"
	}
	return words[k-1]
}

// Event is what [Options.OnEvent] receives.
type Event struct {
	Kind     EventKind
	Name     string
	Token    int64 // of this worker's lease
	Time     time.Time
	Attempt  int    // counted from 1, and again after Progressed
	Takeover bool   // the run before this one ended without reporting
	Err      error  // why the run ended, unless it finished or slept
	Change   string // for ServerChanged, as in a store's event
}

func (f *Fleet) emit(e Event) {
	e.Time = time.Now()
	f.events.Push(e, e.Kind == Started && !e.Takeover || e.Kind == Finished || e.Kind == Slept)

	level, message := slog.LevelDebug, "fleet: "+e.Kind.String()
	switch {
	case e.Kind == GaveUp:
		level, message = slog.LevelError, "fleet: parked a name that has used all its attempts"
	case e.Kind == Failed:
		level, message = slog.LevelWarn, "fleet: an attempt failed"
	case e.Kind == Interrupted && errors.Is(e.Err, ErrWorkerFault):
		level, message = slog.LevelWarn, "fleet: this worker could not run a name, which keeps its attempts"
	case e.Kind == SlowedDown:
		level, message = slog.LevelError, "fleet: five names in a row have failed on this worker, so it takes one a second until a run succeeds"
	case e.Kind == Recovered:
		level, message = slog.LevelInfo, "fleet: a run has succeeded, so this worker is back at full speed"
	case e.Kind == DataLost:
		level, message = slog.LevelError, "fleet: Redis has lost data"
	case e.Kind == Started && e.Takeover:
		level, message = slog.LevelWarn, "fleet: took over a name whose worker stopped without reporting"
	}
	if !f.log.Enabled(level) {
		return
	}
	var attrs []slog.Attr
	if e.Token != 0 {
		attrs = append(attrs, slog.String("name", e.Name), slog.Int64("token", e.Token), slog.Int("attempt", e.Attempt))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error", errorText(e.Err)))
	}
	f.log.Print(level, message, attrs...)
}
