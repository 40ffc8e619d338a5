package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
)

const leastLeft = "lease_min_remaining_seconds"

// event returns an event after which the lease has left seconds to go.
func event(kind redislease.EventKind, name string, left int) redislease.Event {
	return redislease.Event{Kind: kind, Name: name, Token: 1, Time: time.Now(), Deadline: time.Now().Add(time.Duration(left) * time.Second)}
}

func TestEachEventMovesItsOwnSeriesAndNoOther(t *testing.T) {
	const s = time.Second
	type lease = redislease.Event
	lost := func(reason redislease.LossReason) lease {
		return lease{Kind: redislease.Lost, Held: 4 * s, Err: fmt.Errorf("wrapped: %w", &redislease.LostError{Reason: reason})}
	}
	loss := func(reason string) series {
		return series{"lease_hold_seconds_count": 1, "lease_hold_seconds_sum": 4, `lease_losses_total{reason="` + reason + `"}`: 1}
	}
	for _, c := range []struct {
		event lease
		want  series
	}{
		{lease{Kind: redislease.Granted, Latency: 2 * s}, series{"lease_wait_seconds_count": 1, "lease_wait_seconds_sum": 2}},
		{lease{Kind: redislease.Granted, Takeover: true}, series{"lease_wait_seconds_count": 1, "lease_takeovers_total": 1}},
		{lease{Kind: redislease.Renewed, Latency: 3 * s}, series{"lease_renewal_seconds_count": 1, "lease_renewal_seconds_sum": 3}},
		{lease{Kind: redislease.RenewSlow, Latency: 3 * s}, series{"lease_slow_renewals_total": 1}},
		{lease{Kind: redislease.RenewFailed, Latency: 3 * s}, series{"lease_failed_renewals_total": 1}},
		{lease{Kind: redislease.Expiring}, series{"lease_expiring_alerts_total": 1}},
		{lease{Kind: redislease.Recovered}, series{"lease_recoveries_total": 1}},
		{lease{Kind: redislease.TakenBack}, series{"lease_taken_back_total": 1}},
		{lease{Kind: redislease.ServerChanged, Change: "replaced"}, series{`redis_changes_total{change="replaced"}`: 1}},
		{lease{Kind: redislease.Released, Held: 5 * s}, series{"lease_hold_seconds_count": 1, "lease_hold_seconds_sum": 5}},
		{lost(redislease.ReasonExpired), loss("expired")},
		{lost(redislease.ReasonTaken), loss("taken")},
		{lost(redislease.ReasonRevoked), loss("revoked")},
		{lost(redislease.ReasonStalled), loss("stalled")},
		{lost(redislease.ReasonClosed), loss("closed")},
		{lost(redislease.ReasonGivenUp), loss("given_up")},
		{lease{Kind: 99, Deadline: time.Now().Add(time.Hour)}, nil},
	} {
		t.Run("lease "+c.event.Kind.String(), func(t *testing.T) {
			c.event.Name = "thread/42"
			expectOnly(t, c.want, func(m *metrics.Collector) { m.OnLeaseEvent(c.event) })
		})
	}
	for kind, want := range map[fencedstore.EventKind]series{
		fencedstore.Saved:          {"store_save_seconds_count": 1, "store_save_seconds_sum": 2, "store_save_bytes_count": 1, "store_save_bytes_sum": 700},
		fencedstore.Repeated:       {"store_repeats_total": 1},
		fencedstore.Fenced:         {`store_refusals_total{reason="fenced"}`: 1},
		fencedstore.Conflict:       {`store_refusals_total{reason="conflict"}`: 1},
		fencedstore.KeyReused:      {`store_refusals_total{reason="key_reused"}`: 1},
		fencedstore.TooLarge:       {`store_refusals_total{reason="too_large"}`: 1},
		fencedstore.DataLost:       {`store_refusals_total{reason="data_lost"}`: 1},
		fencedstore.Failed:         {`store_errors_total{reason="failed"}`: 1},
		fencedstore.UnknownOutcome: {`store_errors_total{reason="unknown_outcome"}`: 1},
		fencedstore.ServerChanged:  {`redis_changes_total{change="nearly_full"}`: 1},
		fencedstore.Opened:         nil,
		fencedstore.Deleted:        nil,
	} {
		t.Run("store "+kind.String(), func(t *testing.T) {
			expectOnly(t, want, func(m *metrics.Collector) {
				m.OnStoreEvent(fencedstore.Event{Kind: kind, Name: "thread/42", Size: 700, Latency: 2 * s, Change: "nearly_full"})
			})
		})
	}
}

func TestCancelledCallIsAnErrorOnlyIfItsOutcomeIsUnknown(t *testing.T) {
	expectOnly(t, series{`store_errors_total{reason="unknown_outcome"}`: 1}, func(c *metrics.Collector) {
		c.OnStoreEvent(fencedstore.Event{Kind: fencedstore.Failed, Err: context.Canceled})
		c.OnStoreEvent(fencedstore.Event{Kind: fencedstore.UnknownOutcome, Err: context.Canceled})
	})
}

// expectOnly checks what act changes in a new collector, buckets aside. It must
// make no series: those that alerts need exist from zero, and names are not labels.
func expectOnly(t *testing.T, want series, act func(*metrics.Collector)) {
	t.Helper()
	c := metrics.NewCollector()
	before := scrape(t, c)
	act(c)
	changed := series{}
	for name, value := range scrape(t, c) {
		if was, ok := before[name]; !ok || was != 0 {
			t.Errorf("%s did not start at zero", name)
		}
		if value != 0 && !strings.Contains(name, "_bucket{") {
			changed[strings.TrimPrefix(name, "fencepost_")] = value
		}
	}
	if !maps.Equal(changed, want) {
		t.Errorf("changed %v, want %v", changed, want)
	}
}

func TestTimeLeftIsWorkedOutAtEachScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := metrics.NewCollector()
		expect(t, scrape(t, c), series{leastLeft: absent, "leases_held": 0})

		c.OnLeaseEvent(event(redislease.Granted, "a", 30))
		c.OnLeaseEvent(event(redislease.Granted, "b", 60))
		expect(t, scrape(t, c), series{leastLeft: 30, "leases_held": 2})

		time.Sleep(21 * time.Second)
		expect(t, scrape(t, c), series{leastLeft: 9, "leases_expiring": 0})

		c.OnLeaseEvent(event(redislease.Expiring, "a", 9))
		c.OnLeaseEvent(event(redislease.RenewFailed, "a", 9))
		expect(t, scrape(t, c), series{leastLeft: 9, "leases_expiring": 1})

		c.OnLeaseEvent(event(redislease.Renewed, "a", 8)) // so slow that it gained nothing
		expect(t, scrape(t, c), series{leastLeft: 8, "leases_expiring": 1})

		c.OnLeaseEvent(event(redislease.Renewed, "a", 30))
		c.OnLeaseEvent(event(redislease.Recovered, "a", 30))
		expect(t, scrape(t, c), series{leastLeft: 30, "leases_expiring": 0})

		c.OnLeaseEvent(event(redislease.Released, "a", 30))
		expect(t, scrape(t, c), series{leastLeft: 39, "leases_held": 1})

		c.OnLeaseEvent(event(redislease.Lost, "b", 39))
		expect(t, scrape(t, c), series{leastLeft: absent, "leases_held": 0})
	})
}

func TestHandedOverLeaseCountsOnlyOnceItIsInTrouble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := metrics.NewCollector()
		c.OnLeaseEvent(event(redislease.Granted, "old", 30))
		handed := event(redislease.Granted, "new", 2)
		handed.Provisional = true
		c.OnLeaseEvent(handed)
		expect(t, scrape(t, c), series{leastLeft: 30, "leases_held": 2})

		handed.Kind = redislease.Expiring
		c.OnLeaseEvent(handed)
		expect(t, scrape(t, c), series{leastLeft: 2, "leases_expiring": 1})

		extended := event(redislease.Renewed, "new", 20)
		extended.Provisional = true // as it was before
		c.OnLeaseEvent(extended)
		expect(t, scrape(t, c), series{leastLeft: 20, "leases_expiring": 0})
	})
}

func TestDroppedEventsHeal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := metrics.NewCollector()
		c.OnLeaseEvent(event(redislease.Expiring, "end dropped", 5))
		c.OnLeaseEvent(event(redislease.Granted, "renewal dropped", 5))
		time.Sleep(5 * time.Second)
		expect(t, scrape(t, c), series{leastLeft: absent, "leases_held": 0, "leases_expiring": 0})

		c.OnLeaseEvent(event(redislease.Renewed, "renewal dropped", 30))
		c.OnLeaseEvent(event(redislease.Renewed, "grant dropped", 20))
		c.OnLeaseEvent(event(redislease.Released, "all but the end dropped", 10))
		expect(t, scrape(t, c), series{leastLeft: 20, "leases_held": 2})

		c.OnLeaseEvent(event(redislease.Expiring, "recovery dropped", 5))
		c.OnLeaseEvent(event(redislease.Renewed, "recovery dropped", 30))
		expect(t, scrape(t, c), series{"leases_expiring": 0})
	})
}

func TestLateEndOfALeaseLeavesItsSuccessor(t *testing.T) {
	c := metrics.NewCollector()
	first, second := event(redislease.Granted, "a", 3600), event(redislease.Granted, "a", 3600)
	second.Token++
	c.OnLeaseEvent(first)
	c.OnLeaseEvent(second)
	first.Kind = redislease.Released
	c.OnLeaseEvent(first)
	expect(t, scrape(t, c), series{"leases_held": 1})
}

func TestCollectorFollowsARealClientAndStore(t *testing.T) {
	rdb := servertest.Client(t, servertest.Mini(t))
	c := metrics.NewCollector()
	leases := leaseClient(t, rdb, redislease.Options{TTL: time.Hour, OnEvent: c.OnLeaseEvent})
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{OnEvent: c.OnStoreEvent, Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}

	lease := acquire(t, leases, "thread/42")
	w, err := fencedstore.Open(t.Context(), store, lease)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := w.Save(t.Context(), make([]byte, 1000)); err != nil {
		t.Fatal(err)
	}
	if left := await(t, c, "leases_held")["fencepost_"+leastLeft]; left < 3000 || left > 3600 {
		t.Errorf("%v s are left of a lease of an hour", left)
	}

	if _, err := store.Fence(t.Context(), "thread/42", lease.Token()+1); err != nil {
		t.Fatal(err)
	}
	if _, err := w.Save(t.Context(), nil); !errors.Is(err, fencedstore.ErrFenced) {
		t.Fatalf("a save below the fence: %v", err)
	}
	await(t, c, `store_refusals_total{reason="fenced"}`)
	expect(t, await(t, c, `lease_losses_total{reason="given_up"}`), series{"lease_wait_seconds_count": 1})
	expect(t, scrape(t, c), series{"store_save_bytes_sum": 1000, "lease_hold_seconds_count": 1, "leases_held": 0})
}

func BenchmarkOnLeaseEvent(b *testing.B) {
	c, events := holding(10_000)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		c.OnLeaseEvent(events[i%len(events)])
	}
}

func BenchmarkScrape10000Held(b *testing.B) {
	c, _ := holding(10_000)
	for b.Loop() {
		scrape(b, c)
	}
}

func holding(n int) (*metrics.Collector, []redislease.Event) {
	c, events := metrics.NewCollector(), make([]redislease.Event, n)
	for i := range events {
		events[i] = event(redislease.Renewed, "thread/"+strconv.Itoa(i), 3600)
		c.OnLeaseEvent(events[i])
	}
	return c, events
}
