// Package doctor checks whether a Redis can keep fencepost's promises.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// A Verdict is the outcome of one check.
type Verdict string

// The verdicts.
const (
	OK        Verdict = "ok"
	Warn      Verdict = "warn"    // it works, with a risk
	Fail      Verdict = "fail"    // it does not work, or breaks a promise
	Unchecked Verdict = "unknown" // Redis would not say
)

// A Finding is what one check saw.
type Finding struct {
	Node    string  `json:"node,omitempty"` // in a Cluster
	Check   string  `json:"check"`
	Verdict Verdict `json:"status"`
	Detail  string  `json:"detail"`
	Advice  string  `json:"advice,omitempty"`
}

// A Patient is a Redis and the way in which it is to be used.
type Patient struct {
	Redis redis.UniversalClient
	Lease redislease.Options  // with its Prefix and TTL set
	Store fencedstore.Options // with its MaxSize set
	Fleet fleet.Options
	// Bound limits the time for one check.
	Bound func(context.Context) (context.Context, context.CancelFunc)
}

// Examine runs every check, those of a server on each master of a Cluster.
func Examine(ctx context.Context, p Patient) []Finding {
	connection := p.check(ctx, "connection", p.connection)
	if connection.Verdict == Fail {
		return []Finding{connection}
	}
	findings := []Finding{
		connection,
		p.check(ctx, "leases", p.leases),
		p.check(ctx, "checkpoints", p.checkpoints),
		p.check(ctx, "channels", p.channels),
		p.check(ctx, "sharding", p.sharding),
		p.check(ctx, "wait", p.wait),
	}
	findings = append(findings, p.examineMasters(ctx)...)
	// Last, since an upload that is given up on would spoil the timings.
	findings = append(findings, p.sizeLimit(ctx))
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(a.Node, b.Node) })
	return findings
}

func (p Patient) examineMasters(ctx context.Context) []Finding {
	if !p.clustered() {
		return p.examineServer(ctx, p.Redis)
	}
	bounded, cancel := p.Bound(ctx)
	defer cancel()
	masters, err := pause.Within(bounded, func() ([]*redis.Client, error) {
		masters, _, err := batch.Masters(bounded, p.Redis)
		return masters, err
	})
	if err != nil {
		return []Finding{{Check: "masters", Verdict: Fail, Detail: err.Error()}}
	}

	found := make([][]Finding, len(masters))
	pause.Together(len(masters), func(i int) {
		master := masters[i]
		if f := p.check(ctx, "connection", server{p, master}.answers); f.Verdict == Fail {
			found[i] = []Finding{f}
		} else {
			found[i] = p.examineServer(ctx, master)
		}
		for j := range found[i] {
			found[i][j].Node = master.Options().Addr
		}
	})
	return slices.Concat(found...)
}

func (p Patient) clustered() bool {
	_, clustered := p.Redis.(*redis.ClusterClient)
	return clustered
}

// check gives up on run when its time is over, since go-redis would not. The
// goroutine then ends with its call to Redis.
func (p Patient) check(ctx context.Context, name string, run func(context.Context) Finding) Finding {
	ctx, cancel := p.Bound(ctx)
	defer cancel()
	found := make(chan Finding, 1)
	go func() { found <- run(ctx) }()
	select {
	case f := <-found:
		f.Check = name
		return f
	case <-ctx.Done():
		return Finding{Check: name, Verdict: Fail, Detail: "no answer in time", Advice: "Check the address and the network, or raise --timeout."}
	}
}

func finding(verdict Verdict, detail, advice string) Finding {
	return Finding{Verdict: verdict, Detail: detail, Advice: advice}
}

func refused(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply)
}

// unanswered tells a command that is denied, as on a managed Redis, from a server that is failing.
func unanswered(command string, err error) Finding {
	if refused(err) {
		return finding(Unchecked, fmt.Sprintf("could not check: Redis refuses %s", command), "")
	}
	return finding(Fail, fmt.Sprintf("%s: %v", command, err), "")
}
