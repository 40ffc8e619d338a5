package plan

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/trial"
)

// The rows' names.
const (
	Spread  = "spread"
	Solo    = "solo"
	Contend = "contend"
	Crowd   = "crowd"
	Killed  = "killed"
	Saves   = "saves"
	HeldFew = "held-few"
	Held    = "held"
)

// Work is what a row has each contender do.
type Work interface {
	Run(context.Context, trial.Server, contender.Contender, trial.Window) (trial.Sample, error)
}

// A Row is one piece of work and those who compete at it.
type Row struct {
	Name, Title string
	Work        Work
	Window      trial.Window
	// Once marks a row that is too long to repeat in every round.
	Once bool
	// Shown lists the measures worth reading, the chief one first.
	Shown      []trial.Measure
	Contenders []contender.Contender

	entrants string // IDs, separated by spaces
}

func rows(brief bool) []Row {
	const ms = time.Millisecond
	var (
		short    = trial.Window{WarmUp: 200 * ms, Length: time.Second}
		speed    = []trial.Measure{trial.Rate, trial.WaitP99, trial.ClientCPU, trial.ServerCPU}
		waiting  = []trial.Measure{trial.Rate, trial.WaitP50, trial.WaitP99, trial.WaitMax, trial.Fairness, trial.ScriptCalls, trial.HoldMean}
		keeping  = []trial.Measure{trial.Lost, trial.ClientMemory, trial.ServerMemory, trial.ClientCPU, trial.ServerCPU}
		many     = trial.Held{Leases: 100_000, TTL: 30 * time.Second}
		heldTime = 2 * time.Minute
	)
	if brief {
		many, heldTime = trial.Held{Leases: 2000, TTL: 6 * time.Second}, 2500*ms
	}
	few := trial.Held{Leases: many.Leases / 10, TTL: many.TTL}
	heldTitle := func(h trial.Held) string {
		return fmt.Sprintf("%d,%03d leases held by one client, %v TTL", h.Leases/1000, h.Leases%1000, h.TTL)
	}
	return []Row{{
		Name: Spread, Title: "256 goroutines, own names", Window: short, Shown: speed,
		Work: trial.Grants{Workers: 256, Clients: 1, Names: 256},
		entrants: `fencepost bare bare/pipe redsync redsync/pipe redsync/pipe4 redsync/duplex redsync/rueidis
			redislock redislock/pipe redislock/pipe4 redislock/duplex
			rueidislock rueidislock/1key rueidislock/nocache rueidislock/flush`,
	}, {
		Name: Solo, Title: "One goroutine", Window: short, Shown: speed,
		Work:     trial.Grants{Workers: 1, Clients: 1, Names: 1},
		entrants: "fencepost bare redsync redislock rueidislock rueidislock/1key rueidislock/nocache",
	}, {
		Name: Contend, Title: "64 waiters on 8 clients, one name, 1 ms hold", Shown: waiting,
		Window: trial.Window{WarmUp: 200 * ms, Length: 3 * time.Second},
		Work:   trial.Grants{Workers: 64, Clients: 8, Names: 1, Hold: ms},
		entrants: `fencepost redsync redsync/10ms redsync/1ms redislock redislock/10ms redislock/1ms redislock/100us
			rueidislock rueidislock/1key`,
	}, {
		Name: Crowd, Title: "1,000 waiters on 8 clients, one name, 1 ms hold", Shown: waiting,
		Window:   trial.Window{WarmUp: time.Second, Length: 3 * time.Second},
		Work:     trial.Grants{Workers: 1000, Clients: 8, Names: 1, Hold: ms},
		entrants: "fencepost redislock rueidislock/1key",
	}, {
		Name: Killed, Title: "Holder killed", Work: trial.Killed{}, Shown: []trial.Measure{trial.Lateness},
		entrants: "fencepost redsync redsync/1ms redislock redislock/1ms rueidislock rueidislock/1key",
	}, {
		Name: Saves, Title: "Saves of 4 KiB, 64 writers", Window: short, Shown: speed,
		Work:     trial.Saves{Writers: 64, Size: 4096},
		entrants: "fencepost bare bare/pipe",
	}, {
		Name: HeldFew, Title: strings.TrimPrefix(heldTitle(few), "0,"), Work: few, Once: true, Shown: keeping,
		Window: trial.Window{Length: max(heldTime/2, 2500*ms)}, entrants: "fencepost",
	}, {
		Name: Held, Title: heldTitle(many), Work: many, Once: true, Shown: keeping,
		Window: trial.Window{Length: heldTime}, entrants: "fencepost",
	}}
}
