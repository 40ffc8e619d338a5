package scenario

import (
	"errors"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/cmd/bench/internal/target"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/redislease"
)

const (
	// zombieTTL is short, so that a run sees several takeovers.
	zombieTTL = 500 * time.Millisecond
	// zombieSleep is how long a zombie sleeps on after its successor has saved.
	zombieSleep = 100 * time.Millisecond
	// maxMoments bounds the timeline.
	maxMoments = 40
)

// A haunting is one name in one round of the zombie scenario.
type haunting struct {
	*run
	client
	ledger            *load.Ledger
	zombie, successor *redislease.Lease
	stale             *counter // the zombie's view
}

// raiseZombies is the zombie scenario. In each round the holders of all names
// save and are cut off; successors wait them out and save; and then each old
// holder writes with its old token.
func raiseZombies(r *run) error {
	// Losses, takeovers and refused writes are the purpose here, and not worth a line each.
	silent := slog.New(slog.DiscardHandler)
	r.env.Lease.Logger, r.env.Store.Logger = silent, silent
	clients, err := r.connect(r.env.Lease)
	if err != nil {
		return err
	}
	rdb, err := r.dial()
	if err != nil {
		return err
	}
	var link cutoff
	target.AddHook(rdb, &link)
	zombies, err := r.newLeases(rdb, r.withTTL(zombieTTL+latenciesPerTTL*r.Latency))
	if err != nil {
		return err
	}

	r.startClock(r.Duration + patience)
	for more := true; more; more = r.asking.Err() == nil && (!r.timeIsUp() || r.inconclusive()) {
		round := make([]haunting, r.Names)
		pause.Together(r.Names, func(i int) {
			round[i] = haunting{run: r, client: clients[i%r.Clients], ledger: &r.ledgers[i]}
			round[i].begin(zombies)
		})
		heal := link.cut()
		pause.Together(r.Names, func(i int) { round[i].takeOver() })
		heal()
		pause.Together(r.Names, func(i int) { round[i].end() })
	}
	if r.inconclusive() {
		return errors.New("no holder kept its lease long enough to become a zombie, so nothing was shown")
	}
	return nil
}

// inconclusive reports that no stale write has been tried, and no error says why.
func (r *run) inconclusive() bool {
	return load.Total(r.ledgers).StaleTried == 0 && r.progress.Errors.Count() == 0
}

// begin has the future zombie take the name and save.
func (h *haunting) begin(zombies *redislease.Client) {
	if h.zombie = h.acquire(zombies, h.ledger); h.zombie == nil {
		return
	}
	h.note(Granted, h.zombie, "")
	var err error
	if h.stale, err = h.openCounter(h.store, h.zombie, h.ledger); err == nil {
		err = h.stale.increment()
	}
	switch {
	case err == nil:
		h.note(Saved, h.zombie, "")
	case h.zombie.Err() == nil || errors.Is(err, fencedstore.ErrFenced) || errors.Is(err, fencedstore.ErrConflict):
		h.fail(err)
		pause.For(h.asking, afterError)
		fallthrough
	default:
		// On a slow machine so short a lease may end early, which is no fault.
		h.stale = nil
	}
}

// takeOver runs while the zombie is cut off. The successor's grant checks that
// the zombie's lease has ended by then.
func (h *haunting) takeOver() {
	if h.stale == nil {
		return
	}
	h.note(CutOff, h.zombie, "")
	since := time.Now()
	if h.successor = h.acquire(h.leases, h.ledger); h.successor == nil {
		return
	}
	h.window.Waits.Record(time.Since(since))
	h.noteAt(h.zombie.Deadline(), Ended, h.zombie, "")
	h.note(Granted, h.successor, "")
	fresh, err := h.openCounter(h.store, h.successor, h.ledger)
	if err == nil {
		err = fresh.increment()
	}
	if err != nil {
		h.fail(err)
		return
	}
	h.note(Saved, h.successor, "")
	pause.For(h.asking, zombieSleep)
	h.writeStale()
}

// writeStale goes round the zombie's Writer, which would start no write, as a
// request does that was already on its way. It names no version either, so
// nothing but the fence stands in its path.
func (h *haunting) writeStale() {
	_, err := h.store.Put(h.calls, fencedstore.Write{
		Name: h.ledger.Name, Token: h.zombie.Token(), Expect: fencedstore.AnyVersion, Data: h.stale.next(),
	})
	h.stale.wrote(err)
	switch {
	case err == nil:
		h.ledger.StaleWrite(true)
		h.note(StaleAccepted, h.zombie, "accepted: the successor's checkpoint was overwritten")
	case errors.Is(err, fencedstore.ErrFenced):
		h.ledger.StaleWrite(false)
		h.note(StaleRefused, h.zombie, err.Error())
	default:
		h.fail(err)
	}
}

// end has the zombie release first: were that to free the name, the successor's own release would fail.
func (h *haunting) end() {
	if h.zombie != nil {
		h.ledger.Done(h.zombie)
		if err := h.zombie.Release(h.calls); err != nil && !errors.Is(err, redislease.ErrLost) {
			h.fail(err)
		}
	}
	if h.successor != nil {
		h.note(Ended, h.successor, "")
		h.release(h.successor, h.ledger)
	}
}

func (h *haunting) note(kind MomentKind, lease *redislease.Lease, detail string) {
	h.noteAt(time.Now(), kind, lease, detail)
}

// noteAt adds to the timeline, which follows the first name only and so has one writer at a time.
func (h *haunting) noteAt(at time.Time, kind MomentKind, lease *redislease.Lease, detail string) {
	if timeline := &h.result.Timeline; h.ledger == &h.ledgers[0] && len(*timeline) < maxMoments {
		*timeline = append(*timeline, Moment{at.Sub(h.started), kind, lease.Token(), detail})
	}
}
