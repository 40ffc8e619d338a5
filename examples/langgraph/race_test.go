//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/child"
)

const lanes, takeoversInALane = 5, 10

// In each lane one thread, which searches without end, passes from worker to
// worker. Each is struck just after an answer, when it is writing.
func TestFiftyRacingTakeovers(t *testing.T) {
	s := onStage(t)
	if err := need("pgrep", "procps"); err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	for lane := range uint64(lanes) {
		running.Go(func() {
			t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
				r := &race{scene: s.scene(t), rand: rand.New(rand.NewPCG(1, lane)), known: map[int]bool{}}
				r.run(int(lane))
			})
		})
	}
	running.Wait()
}

type race struct {
	*scene
	rand    *rand.Rand
	known   map[int]bool // the pids of Node that have asked a question
	holder  *child.Process
	node    int // the holder's pid of Node
	refused int
}

func (r *race) run(lane int) {
	r.do(protect)
	r.succeed()
	faults := []func(){r.flush, r.pauseMachine, r.crash}
	for i := range takeoversInALane {
		r.work()
		pause.For(r.ctx, time.Duration(r.rand.Int64N(int64(10*time.Millisecond))))
		faults[(lane+i)%len(faults)]()
	}
	// On a busy machine the last holder too can lose its short lease.
	if r.finish(r.holder) != nil {
		r.do(runThread)
	}
	v := r.sound(1)
	if r.t.Logf("%v, holders: %d, of which refused: %d", v, v.holders, r.refused); r.refused == 0 || v.holders <= takeoversInALane/2 {
		r.t.Error("the faults did not bite")
	}
}

// succeed starts a worker, and returns once it is running the thread.
func (r *race) succeed() {
	for range 5 {
		p := r.start("leasectl run 42 --ttl 3s -- node worker.js 42 "+[]string{"sync", ""}[r.rand.IntN(2)],
			"FENCEPOST_LEASE_TAKEOVER_DELAY=100ms", "FENCEPOST_SQL_URL="+r.url+"&statement_timeout=6000")
		arrived := false
		r.converse(func(q question) bool {
			q.answer("more")
			if arrived = !r.known[q.pid]; arrived {
				r.known[q.pid], r.holder, r.node = true, p, q.pid
			}
			return arrived
		}, p.HasExited)
		if arrived {
			return
		}
	}
	r.t.Fatal("no worker could take over")
}

// work lets the holder run a few nodes, and commit at least one checkpoint.
func (r *race) work() {
	left := 2 + r.rand.IntN(3)
	r.converse(func(q question) bool {
		q.answer("more")
		if q.pid == r.node {
			left--
		}
		return left <= 0 && r.holderHasSaved()
	}, r.holder.HasExited)
}

func (r *race) holderHasSaved() (saved bool) {
	_ = r.db.QueryRowContext(r.ctx, "SELECT max(token) = max(token) FILTER (WHERE written = 'checkpoints') FROM audit").Scan(&saved)
	return saved
}

// outlive lets a stale worker and its successor run side by side, until the stale
// one stops. Unless its durability is sync, that is when it has searched enough.
func (r *race) outlive(stale *child.Process, stopped func() bool) {
	nodes := 0
	r.converse(func(q question) bool {
		if q.pid != r.node {
			nodes++
		}
		if q.pid != r.node && nodes > 3 {
			q.answer("enough")
		} else {
			q.answer("more")
		}
		pause.For(r.ctx, 10*time.Millisecond)
		return false
	}, stopped)
	if stale.LineWith(refusal) != "" {
		r.refused++
	}
}

func (r *race) crash() {
	_ = r.holder.Signal(os.Kill) // its successor starts before its guard has ended Node
	r.succeed()
}

// flush frees the name while its holder runs at full speed.
func (r *race) flush() {
	stale := r.holder
	r.flushRedis()
	r.succeed()
	r.outlive(stale, stale.HasExited)
}

// pauseMachine freezes Node, leasectl and its guard past the lease, and wakes Node
// first, so that only the database can stop it.
func (r *race) pauseMachine() {
	stale := r.holder
	if stale.HasExited() {
		r.succeed()
		return
	}
	wakeNode := r.freeze(r.node)
	supervisors := []int{stale.Pid()}
	children, _ := output(exec.Command("pgrep", "-P", strconv.Itoa(supervisors[0])))
	for field := range strings.FieldsSeq(children) {
		if pid, _ := strconv.Atoi(field); pid > 0 && pid != r.node {
			supervisors = append(supervisors, pid)
		}
	}
	defer r.freeze(supervisors...)()
	r.succeed()
	wakeNode()
	// Its exit cannot be seen while leasectl is frozen, and a guard that was faster leaves no error.
	limit := time.Now().Add(20 * time.Second)
	r.outlive(stale, func() bool { return stale.LineWith("rror") != "" || time.Now().After(limit) })
}
