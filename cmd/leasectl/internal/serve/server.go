package serve

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/database"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/internal/version"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

const (
	// maxOpen bounds the open requests. A long one counts once for each weighs bytes.
	maxOpen, weighs = 50_000, 2 << 10
	// maxRaising is also the most connections to the database.
	maxRaising = 8
	// lastWork is how long the end of the input waits for releases, reports and adds.
	lastWork = 5 * time.Second
)

// errFinished is why a call's context ends.
var errFinished = errors.New("the parent has ended the request")

// Config is what Run borrows.
type Config struct {
	Redis  redis.UniversalClient
	Leases *redislease.Client
	Lease  redislease.Options // that Leases was made with, and with a TTL
	Fleet  fleet.Options
	// Database is where fences are raised, or nil.
	Database *database.Database
	// Metrics gets the collectors of each fleet that is worked on.
	Metrics prometheus.Registerer
	// Bounded limits a call that does not wait in line.
	Bounded func(context.Context) (context.Context, context.CancelFunc)
}

type server struct {
	Config
	parent  *parent
	raising chan struct{} // has an entry for each call that is raising fences

	mu      sync.Mutex
	calls   map[int64]*call
	weight  int   // of calls
	lastRun int64 // runs count down from -1, since the parent's ids are positive
	fleets  map[string]*fleet.Fleet
	counts  map[string]*metrics.FleetCollector
}

// A call is an open request, or a fleet's run.
type call struct {
	id, worker int64
	weight     int
	ctx        context.Context // ends with the parent's word, or with its input
	cancel     context.CancelCauseFunc
	word       chan *input   // gets the one finish
	done       chan struct{} // closed after its last message
	parked     []string      // for that message, of an add

	// The server's mu guards these.
	progress func(resetAttempts bool) // not nil once the parent is told of a grant
	finished bool
}

// inUse reports whether the parent may be working under the call's leases.
func (c *call) inUse() bool { return c.progress != nil && !c.finished }

// Refuse tells the parent why Run will not be called.
func Refuse(w io.Writer, why error) {
	_ = json.NewEncoder(w).Encode(output{Event: "hello", Protocol: protocolVersion, Version: version.String(), Error: faultOf(why)})
}

// Run serves the parent until r ends or w fails. The process should then close
// config.Leases and exit, since leases that are still in use keep their goroutines.
func Run(r io.Reader, w io.Writer, config Config) (err error) {
	s := &server{
		Config: config, parent: newParent(), raising: make(chan struct{}, maxRaising),
		calls: map[int64]*call{}, fleets: map[string]*fleet.Fleet{}, counts: map[string]*metrics.FleetCollector{},
	}
	hello := output{Event: "hello", Protocol: protocolVersion, Version: version.String()}
	if db := s.Database; db != nil {
		db.Pool.SetMaxOpenConns(maxRaising)
		db.Pool.SetMaxIdleConns(maxRaising)
		if db.Dialect == sqlstore.Postgres {
			hello.SQLHold = sqlstore.HoldFunction(s.Lease.Prefix)
		}
	}
	s.parent.send(hello)

	ctx, end := context.WithCancelCause(context.Background())
	read, written := make(chan error, 1), make(chan error, 1)
	go func() { read <- s.read(ctx, r) }()
	go func() { written <- s.parent.write(w) }()
	select {
	case err = <-read:
	case failure := <-written:
		// The parent has gone, but its last words may be in the pipe.
		written <- failure
		select {
		case err = <-read:
		case <-time.After(time.Second):
			err = failure
		}
	}

	s.mu.Lock()
	end(errFinished)
	s.mu.Unlock()
	abandoned := map[int64]bool{}
	for _, c := range s.callsThat((*call).inUse) {
		abandoned[c.id], abandoned[c.worker] = true, true
	}
	awaitAll(s.callsThat(func(c *call) bool { return !abandoned[c.id] }), lastWork)
	s.parent.close()
	select {
	case <-written:
	case <-time.After(time.Second):
	}
	return err
}

func (s *server) read(ctx context.Context, r io.Reader) error {
	for lines := bufio.NewReaderSize(r, 64<<10); ; {
		s.parent.awaitRoom()
		line, err := readLine(lines)
		switch {
		case errors.Is(err, io.EOF):
			return nil // a line with no end may have been cut short
		case err != nil:
			return fmt.Errorf("read a request: %w", err)
		case len(line) > maxLine:
			s.parent.send(output{Event: "error", Error: faultOf(invalid("the line is longer than %d bytes", maxLine))})
		case len(bytes.TrimSpace(line)) > 0:
			s.take(ctx, line)
		}
	}
}

// readLine reads a whole line, and keeps little more than maxLine bytes of it.
func readLine(r *bufio.Reader) (line []byte, _ error) {
	for {
		part, err := r.ReadSlice('\n')
		if len(line) <= maxLine {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// requests are the ops that are answered with done.
var requests = map[string]func(*server, *call, *input) error{
	"hold": (*server).hold, "work": (*server).work, "add": (*server).add, "cancel": (*server).cancel,
}

// take acts on a line, and never waits.
func (s *server) take(ctx context.Context, line []byte) {
	in, err := parse(line)
	s.parent.hear(in.Now)
	switch request := requests[in.Op]; {
	case request != nil:
		err = s.start(ctx, in, len(line), err, request)
	case err != nil:
	case in.Op == "finish":
		err = s.finish(in)
	case in.Op == "progress":
		s.progress(in)
	case in.Op == "ping":
		s.parent.send(output{Event: "pong"})
	case in.Op != "pong":
		err = invalid("there is no op %.40q", in.Op)
	}
	if err != nil {
		s.parent.send(output{Event: "error", ID: in.ID, Error: faultOf(err)})
	}
}

// start answers a request, in the end, with done. It returns an error only if
// that would be taken for another request's.
func (s *server) start(ctx context.Context, in *input, size int, refusal error, request func(*server, *call, *input) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &call{id: in.ID, weight: 1 + size/weighs}
	if in.Op == "hold" {
		c.weight = max(c.weight, min(len(in.Names), maxOpen/10))
	}
	switch {
	case in.ID < 1 || in.ID > maxID || s.calls[in.ID] != nil:
		return cmp.Or(refusal, invalid("a request needs an id from 1 to 2^53-1 that is not open"))
	case refusal == nil && s.weight+c.weight > maxOpen:
		refusal = fmt.Errorf("%w: too many requests are open, and the limit is %d", redislease.ErrUnavailable, maxOpen)
	}
	if refusal != nil {
		s.parent.send(output{Event: "done", ID: in.ID, Error: faultOf(refusal)})
		return nil
	}
	s.open(ctx, c)
	go func() { s.conclude(c, request(s, c, in)) }()
	return nil
}

// open needs mu held.
func (s *server) open(ctx context.Context, c *call) {
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.word, c.done = make(chan *input, 1), make(chan struct{})
	s.calls[c.id] = c
	s.weight += c.weight
}

// conclude frees the call's id, and sends its last message.
func (s *server) conclude(c *call, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, c.id)
	s.weight -= c.weight
	c.cancel(errFinished)
	if c.id > 0 || c.progress != nil { // the parent knows of a run only by its grant
		s.parent.send(output{Event: "done", ID: c.id, Parked: c.parked, Error: faultOf(err)})
	}
	close(c.done)
}

// finish passes over an id that is not open, since its done may be on the way.
func (s *server) finish(in *input) error {
	if !slices.Contains(outcomes, in.Outcome) {
		return invalid("finish needs an outcome, which is one of %v", outcomes)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.calls[in.ID]; c != nil && !c.finished {
		c.finished = true
		c.word <- in
		c.cancel(errFinished)
	}
	return nil
}

func (s *server) progress(in *input) {
	var progress func(bool)
	s.mu.Lock()
	if c := s.calls[in.ID]; c != nil {
		progress = c.progress
	}
	s.mu.Unlock()
	if progress != nil {
		progress(in.ResetAttempts)
	}
}

func (s *server) callsThat(match func(*call) bool) []*call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(s.calls)), func(c *call) bool { return !match(c) })
}

func awaitAll(calls []*call, limit time.Duration) {
	late := time.After(limit)
	for _, c := range calls {
		select {
		case <-c.done:
		case <-late:
			return
		}
	}
}
