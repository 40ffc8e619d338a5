package plan

import (
	"context"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/stage"
	"github.com/fencepost/fencepost/compare/internal/trial"
)

// The rows' names.
const (
	FarContend  = "contend-1ms"
	FarSpread   = "spread-1ms"
	FarPaced    = "paced-1ms"
	FarSaves    = "saves-5ms"
	FarJobs     = "jobs-1ms"
	FarBusyJobs = "busy-jobs-1ms"
	FarGroup    = "group-1ms"
	FarGroups   = "groups-1ms"
	Cluster     = "cluster"
	ClusterJobs = "cluster-jobs"
	Contend     = "contend"
	Spread      = "spread"
	Fresh       = "fresh"
	Solo        = "solo"
	Saves       = "saves"
	Crowd       = "crowd"
	Killed      = "killed"
	Held        = "held-30ms"
	FarHeld     = "held-80ms"
)

// Work is what a row has each contender do.
type Work interface {
	Run(context.Context, trial.Server, contender.Contender, trial.Window) (trial.Sample, error)
}

// A Row is one piece of work and those who compete at it.
type Row struct {
	Name string
	Work Work
	// Latency is added each way.
	Latency time.Duration
	// Cluster replaces the one Redis with three masters, on loopback.
	Cluster bool
	Window  trial.Window
	// Once marks a row that is not repeated in every round.
	Once bool
	// Shown lists the measures worth reading. The first Chief of them are summed up as ratios.
	Shown      []trial.Measure
	Chief      int
	Contenders []contender.Contender

	about    string
	entrants string // IDs, separated by spaces
}

// Title describes the link and the work.
func (r Row) Title() string {
	if r.Cluster {
		return "Cluster of three, loopback: " + r.about
	}
	if r.Latency == 0 {
		return "Loopback: " + r.about
	}
	return fmt.Sprintf("%d ms each way: %s", r.Latency.Milliseconds(), r.about)
}

func (r Row) route(c contender.Contender) stage.Route {
	if r.Cluster {
		return stage.Route{Backend: contender.OnCluster}
	}
	return stage.Route{Backend: c.Backend, Latency: r.Latency}
}

func rows(brief bool) []Row {
	const ms = time.Millisecond
	var (
		short   = trial.Window{WarmUp: 150 * ms, Length: 550 * ms}
		long    = trial.Window{WarmUp: 250 * ms, Length: 1500 * ms}
		speed   = []trial.Measure{trial.Rate, trial.ServerCPU, trial.ClientCPU, trial.WaitP99}
		waiting = []trial.Measure{trial.Rate, trial.WaitP99, trial.Fairness, trial.WaitP50, trial.WaitMax, trial.ScriptCalls, trial.HoldMean}
		keeping = []trial.Measure{trial.Lost, trial.ClientMemory, trial.ServerMemory, trial.ClientCPU, trial.ServerCPU}

		// Without pauses each client's waiters would stay side by side in the line, as real ones do not.
		oneName           = trial.Grants{Workers: 64, Clients: 8, Names: 1, Hold: ms, Pause: 20 * ms}
		ownJobs           = trial.Jobs{Workers: 64, Clients: 1, Names: 64}
		group, groupAbout = 1000, "a group of 1,000 free names"
		// Every setting of fencepost runs where names are busy.
		ours     string
		ownNames = trial.Grants{Workers: 256, Clients: 1, Names: 256}
		// The window outlasts the TTL, so that a lease that is not renewed is lost within it.
		held, holding, heldAbout = trial.Held{Leases: 100_000, TTL: 30 * time.Second}, 40 * time.Second, "100,000 leases on one client"
	)
	for _, c := range contender.Ours() {
		ours += c.ID + " "
	}
	if brief {
		group, groupAbout = 10, "a group of 10 free names"
		held, holding, heldAbout = trial.Held{Leases: 500, TTL: 6 * time.Second}, 2200*ms, "500 leases on one client"
	}
	return []Row{{
		Name: FarContend, Latency: ms, about: "64 waiters, one name", Work: oneName, Window: long, Shown: waiting, Chief: 3,
		entrants: ours + `redsync redsync/10ms redislock/10ms redislock/1ms redislock/100us redislock/spin
			rueidislock/1key etcd/nosync postgres`,
	}, {
		Name: FarSpread, Latency: ms, about: "256 goroutines, own names", Work: ownNames, Window: short, Shown: speed, Chief: 1,
		entrants: `fencepost redsync redsync/pipe4 redsync/pipe16 redsync/duplex redsync/rueidis
			redislock/pool redislock/pipe redislock/pipe4 redislock/pipe16 redislock/duplex
			rueidislock/nocache rueidislock/flush etcd/nosync postgres`,
	}, {
		Name: FarPaced, Latency: ms, about: "8 goroutines that pause at random", Window: short, Chief: 1,
		Work:     trial.Grants{Workers: 8, Clients: 1, Names: 8, Pause: 10 * ms},
		Shown:    []trial.Measure{trial.CallsMean, trial.WaitP50, trial.WaitP99},
		entrants: "fencepost bare redislock rueidislock/nocache etcd/nosync postgres",
	}, {
		Name: FarSaves, Latency: 5 * ms, about: "64 writers of 64 KiB", Window: short, Shown: speed, Chief: 1,
		Work:     trial.Saves{Writers: 64, Size: 64 << 10},
		entrants: "fencepost bare bare/pool bare/pipe bare/duplex",
	}, {
		Name: FarJobs, Latency: ms, about: "whole jobs, 64 goroutines, own names", Work: ownJobs, Window: short, Shown: speed, Chief: 1,
		entrants: `fencepost redsync/duplex redislock/pool redislock/pipe4 redislock/duplex rueidislock/nocache
			etcd/nosync postgres postgres/txn`,
	}, {
		Name: FarBusyJobs, Latency: ms, about: "whole jobs, 64 waiters, one name", Window: long, Shown: waiting[:6], Chief: 3,
		Work:     trial.Jobs{Workers: 64, Clients: 8, Names: 1, Pause: oneName.Pause},
		entrants: ours + "redislock/1ms redislock/spin rueidislock/1key etcd/nosync postgres postgres/txn",
	}, {
		Name: FarGroup, Latency: ms, about: groupAbout, Once: true, Window: trial.Window{Length: 5 * time.Second}, Chief: 1,
		Work:     trial.Grants{Workers: 1, Clients: 1, Names: 1, Group: group},
		Shown:    []trial.Measure{trial.WaitP50, trial.Rate, trial.ServerCPU, trial.ClientCPU},
		entrants: "fencepost redislock postgres",
	}, {
		Name: FarGroups, Latency: ms, about: "32 goroutines, groups of 8 own names", Window: short, Shown: speed, Chief: 1,
		Work:     trial.Grants{Workers: 32, Clients: 1, Names: 32, Group: 8},
		entrants: "fencepost redislock/pool redislock/duplex postgres",
	}, {
		Name: Contend, about: "64 waiters, one name", Work: oneName, Window: long, Shown: waiting, Chief: 3,
		entrants: ours + "redsync redislock redislock/10ms redislock/100us rueidislock/1key etcd etcd/nosync postgres",
	}, {
		Name: Spread, about: "256 goroutines, own names", Work: ownNames, Window: short, Shown: speed, Chief: 2,
		entrants: `fencepost redsync redsync/pipe redsync/pipe4 redsync/duplex redsync/rueidis
			redislock redislock/pipe redislock/pipe4 redislock/pipe16 redislock/duplex
			rueidislock rueidislock/flush etcd etcd/nosync postgres/pool16`,
	}, {
		Name: Fresh, about: "256 goroutines, each name used once", Window: short, Shown: speed, Chief: 1,
		Work: trial.Grants{Workers: 256, Clients: 1, Names: 256, Fresh: true},
		entrants: `fencepost redsync/pipe redsync/pipe4 redislock/pipe4 redislock/pipe16 redislock/duplex
			rueidislock/flush etcd/nosync postgres/pool16`,
	}, {
		Name: Solo, about: "one goroutine", Window: short, Shown: speed, Chief: 1,
		Work:     trial.Grants{Workers: 1, Clients: 1, Names: 1},
		entrants: "fencepost bare redsync redislock rueidislock/1key rueidislock/nocache etcd/nosync postgres",
	}, {
		Name: Saves, about: "64 writers of 4 KiB", Window: short, Shown: speed, Chief: 1,
		Work:     trial.Saves{Writers: 64, Size: 4 << 10},
		entrants: "fencepost bare bare/pipe",
	}, {
		Name: Cluster, Cluster: true, about: "256 goroutines, own names", Work: ownNames, Window: short, Shown: speed, Chief: 2,
		entrants: "fencepost redsync/rueidis redislock redislock/pipe redislock/pipe4 redislock/duplex rueidislock/flush",
	}, {
		Name: ClusterJobs, Cluster: true, about: "whole jobs, 64 goroutines, own names", Work: ownJobs, Window: short, Shown: speed, Chief: 1,
		entrants: "fencepost redislock/pipe redislock/duplex rueidislock/flush",
	}, {
		Name: Crowd, about: "1,000 waiters, one name", Once: true, Shown: waiting, Chief: 1,
		Window:   trial.Window{WarmUp: time.Second, Length: 3 * time.Second},
		Work:     trial.Grants{Workers: 1000, Clients: 8, Names: 1, Hold: ms},
		entrants: ours + "redislock rueidislock/1key",
	}, {
		Name: Killed, about: "holder killed", Work: trial.Killed{}, Once: true, Shown: []trial.Measure{trial.Lateness}, Chief: 1,
		entrants: "fencepost redsync redsync/1ms redislock redislock/1ms rueidislock/1key",
	}, {
		Name: Held, Latency: 30 * ms, about: heldAbout, Work: held, Once: true, Shown: keeping, Chief: 3,
		Window: trial.Window{Length: holding}, entrants: "fencepost",
	}, {
		Name: FarHeld, Latency: 80 * ms, about: heldAbout, Work: held, Once: true, Shown: keeping, Chief: 1,
		Window: trial.Window{Length: holding}, entrants: "fencepost",
	}}
}
