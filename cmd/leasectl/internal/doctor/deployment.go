package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/redislease"
)

// What a managed service or a proxy may lack. Neither says so, and so each is tried.

// The sizes that are tried. The server holds a trial in memory for a moment.
const (
	smallestTrial = 64 << 10
	largestTrial  = 64 << 20
)

func (p Patient) sharding(ctx context.Context) Finding {
	if p.clustered() {
		return finding(OK, "a Cluster, whose client knows the master of each name", "")
	}
	switch err := (batch.Probe{Prefix: p.Lease.Prefix}).Run(ctx, p.Redis); {
	case errors.Is(err, batch.ErrSharded):
		return finding(Warn, "this address leads to several servers: each name takes a script of its own, names cannot be listed, and the checks below may see only one server",
			"Make sure that the proxy never moves a key without its data, as when it ejects a server or gains one: that makes two holders.")
	case err != nil:
		return finding(Unchecked, fmt.Sprintf("could not check, so each name takes a script of its own: %v", err), "")
	}
	return finding(OK, "this address leads to one server", "")
}

// wait takes a lease and raises a fence with as many acknowledgements as the settings ask for.
func (p Patient) wait(ctx context.Context) Finding {
	if p.required() == 0 && p.Store.Replicas == fencedstore.NoReplicas && p.fleetWaitsForNone() {
		return finding(OK, "not needed: nothing is set to wait for a replica", "")
	}
	switch err := p.Redis.Do(ctx, "wait", 0, 1).Err(); {
	case p.required() == 0 && err == nil:
		return finding(OK, "writes can wait for the replicas that keep up", "")
	case p.required() == 0 && refused(err):
		return finding(Warn, fmt.Sprintf("Redis refuses WAIT, so a failover can lose checkpoints and added names that were acknowledged: %v", err),
			"Give this user +wait. Where the service or proxy has no WAIT, keep checkpoints in sqlstore.")
	case p.required() == 0:
		return unanswered("WAIT", err)
	case refused(err):
		return finding(Fail, fmt.Sprintf("Redis refuses WAIT, so nothing that needs a replica's acknowledgement can succeed: %v", err),
			"Give this user +wait. Where the service or proxy has no WAIT, unset lease.replicas, store.replicas and fleet.replicas.")
	}
	err := p.tryLease(ctx, p.Lease.Replicas)
	if err == nil {
		_, _, err = p.tryFence(ctx, fencedstore.Options{Replicas: p.required(), AllowEviction: true})
	}
	if err != nil {
		return finding(Fail, err.Error(), "Check that the replicas are up and in step, or ask for fewer.")
	}
	return finding(OK, "enough replicas acknowledge a grant and a fence", "")
}

// required is the most acknowledgements that any setting insists on.
func (p Patient) required() int { return max(0, p.Lease.Replicas, p.Store.Replicas, p.Fleet.Replicas) }

func (p Patient) fleetWaitsForNone() bool {
	return cmp.Or(p.Fleet.Replicas, p.Lease.Replicas) == redislease.NoReplicas
}

// sizeLimit only ever warns, since smaller checkpoints still work.
func (p Patient) sizeLimit(ctx context.Context) Finding {
	f := p.check(ctx, "size", p.size)
	if f.Verdict == Fail {
		f.Verdict, f.Detail = Warn, "a save of store.max_size got "+f.Detail
	}
	return f
}

// size sends saves with a stale token, which reach the script whole and store nothing.
func (p Patient) size(ctx context.Context) Finding {
	store, name, err := p.tryFence(ctx, fencedstore.Options{MaxSize: p.Store.MaxSize})
	if err != nil {
		return finding(Unchecked, "could not check: no fence can be raised", "")
	}
	data := make([]byte, min(p.Store.MaxSize, largestTrial))
	send := func(size int) error {
		_, err := store.Put(ctx, fencedstore.Write{Name: name, Token: trialToken - 1, Data: data[:size]})
		if errors.Is(err, fencedstore.ErrFenced) {
			return nil
		}
		return err
	}
	tried, most := units.FormatSize(len(data)), units.FormatSize(p.Store.MaxSize)
	switch err = send(len(data)); {
	case err == nil && len(data) < p.Store.MaxSize:
		return finding(Unchecked, fmt.Sprintf("a save of %s gets through, but store.max_size, %s, is too large to try", tried, most), "")
	case err == nil:
		return finding(OK, fmt.Sprintf("a save of store.max_size, %s, gets through", most), "")
	}
	advice := "Raise proto-max-bulk-len or the proxy's limit, or lower store.max_size"
	for size := len(data) / 2; size >= smallestTrial && ctx.Err() == nil; size /= 2 {
		if send(size) == nil {
			advice += ": " + units.FormatSize(size) + " gets through"
			break
		}
	}
	return finding(Warn, fmt.Sprintf("store.max_size is %s, but a save of %s fails: %v", most, tried, err), advice+".")
}

const trialToken = 2

// tryFence raises the fence of a new name, which soon expires, to trialToken. Since it expires, a
// volatile-* policy refuses it sooner than the user's own, unless it has AllowEviction.
func (p Patient) tryFence(ctx context.Context, opts fencedstore.Options) (store *fencedstore.Redis, name string, err error) {
	opts.Prefix, opts.KeepFor, opts.FenceFor, opts.Logger = p.Store.Prefix, 30*time.Second, 30*time.Second, slog.New(slog.DiscardHandler)
	if store, err = fencedstore.NewRedis(p.Redis, opts); err != nil {
		return nil, "", err
	}
	name = probeName()
	_, err = store.Fence(ctx, name, trialToken)
	return store, name, err
}
