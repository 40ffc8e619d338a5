package metrics

import (
	"context"
	"errors"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease"
)

// Collector is a [prometheus.Collector] of what happens in this process. Set
// [Collector.OnLeaseEvent] and [Collector.OnStoreEvent] as the OnEvent options.
//
// One Collector can serve any number of stores, and of lease clients that share
// a prefix. It is safe for concurrent use, does no I/O and needs no closing.
type Collector struct {
	held                                  heldSet
	heldDesc, expiringDesc, remainingDesc *prometheus.Desc

	wait, hold, renewal          prometheus.Histogram
	slowRenewals, failedRenewals prometheus.Counter
	takeovers, alerts, recovered prometheus.Counter
	retaken                      prometheus.Counter
	losses, changes              *prometheus.CounterVec

	saveLatency, saveSize prometheus.Histogram
	repeats               prometheus.Counter
	refusals, failures    *prometheus.CounterVec

	parts []prometheus.Collector // every histogram and counter above
}

// NewCollector returns a Collector whose counters all exist and are zero, so
// that increase() sees the first event of each kind.
func NewCollector() *Collector {
	var (
		// From a call on the same host to one that outlasts the default TTL.
		callBuckets = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
		// From an uncontended grant to a leader's term.
		termBuckets = []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 60, 300, 1800, 7200, 86400}
		// 128 B to 32 MiB, with a bound at the default limit of 8 MiB.
		sizeBuckets = prometheus.ExponentialBuckets(128, 4, 10)
	)
	c := &Collector{
		heldDesc:      newDesc("leases_held", "Leases that this process holds."),
		expiringDesc:  newDesc("leases_expiring", "Held leases with less than WarnBefore left."),
		remainingDesc: newDesc("lease_min_remaining_seconds", "Least time left on any held lease. Absent while none is held."),
	}

	c.wait = c.histogram("lease_wait_seconds", "Time from asking for a lease to its grant.", termBuckets)
	c.hold = c.histogram("lease_hold_seconds", "Time from a lease's grant to its release or loss.", termBuckets)
	c.renewal = c.histogram("lease_renewal_seconds", "Latency of renewals that succeeded.", callBuckets)
	c.slowRenewals = c.counter("lease_slow_renewals_total", "Renewals that succeeded, but slowly enough to eat the margin.")
	c.failedRenewals = c.counter("lease_failed_renewals_total", "Attempts to renew that failed.")
	c.takeovers = c.counter("lease_takeovers_total", "Grants of a name whose last holder did not release it.")
	c.alerts = c.counter("lease_expiring_alerts_total", "Times that a lease came within WarnBefore of its deadline.")
	c.recovered = c.counter("lease_recoveries_total", "Times that an expiring lease was renewed in time.")
	c.retaken = c.counter("lease_taken_back_total", "Leases that a restart or a failover lost, and that were taken back.")
	c.changes = c.counters("redis_changes_total", "Changes that a lease client or a store found in its Redis.", "change")
	for _, change := range serverChanges {
		c.changes.WithLabelValues(string(change))
	}
	c.losses = c.counters("lease_losses_total", "Leases that ended without a release.", "reason")
	for _, reason := range []redislease.LossReason{
		redislease.ReasonExpired, redislease.ReasonTaken, redislease.ReasonRevoked,
		redislease.ReasonStalled, redislease.ReasonClosed, redislease.ReasonGivenUp,
	} {
		c.losses.WithLabelValues(reasonLabel(reason))
	}

	c.saveLatency = c.histogram("store_save_seconds", "Latency of saves that were applied.", callBuckets)
	c.saveSize = c.histogram("store_save_bytes", "Size of the checkpoints that were saved.", sizeBuckets)
	c.repeats = c.counter("store_repeats_total", "Writes that an earlier call had applied already.")
	c.refusals = c.counters("store_refusals_total", "Calls that the store refused, writing nothing.", "reason")
	for _, kind := range []fencedstore.EventKind{fencedstore.Fenced, fencedstore.Conflict, fencedstore.KeyReused, fencedstore.TooLarge, fencedstore.DataLost} {
		c.refusals.WithLabelValues(kind.String())
	}
	c.failures = c.counters("store_errors_total", "Fences, saves and deletes that ended in an error other than a refusal.", "reason")
	for _, kind := range []fencedstore.EventKind{fencedstore.Failed, fencedstore.UnknownOutcome} {
		c.failures.WithLabelValues(kind.String())
	}
	return c
}

// OnLeaseEvent is the OnEvent of a [redislease.Options].
func (c *Collector) OnLeaseEvent(e redislease.Event) {
	c.held.record(e)
	switch e.Kind {
	case redislease.ServerChanged:
		c.changes.WithLabelValues(e.Change).Inc()
	case redislease.TakenBack:
		c.retaken.Inc()
	case redislease.Granted:
		c.wait.Observe(e.Latency.Seconds())
		if e.Takeover {
			c.takeovers.Inc()
		}
	case redislease.Renewed:
		c.renewal.Observe(e.Latency.Seconds())
	case redislease.RenewSlow: // comes with the Renewed of the same call
		c.slowRenewals.Inc()
	case redislease.RenewFailed:
		c.failedRenewals.Inc()
	case redislease.Expiring:
		c.alerts.Inc()
	case redislease.Recovered:
		c.recovered.Inc()
	case redislease.Lost:
		c.hold.Observe(e.Held.Seconds())
		c.losses.WithLabelValues(lossLabel(e.Err)).Inc()
	case redislease.Released:
		c.hold.Observe(e.Held.Seconds())
	}
}

// OnStoreEvent is the OnEvent of a [fencedstore.Options].
func (c *Collector) OnStoreEvent(e fencedstore.Event) {
	switch e.Kind {
	case fencedstore.Saved:
		c.saveLatency.Observe(e.Latency.Seconds())
		c.saveSize.Observe(float64(e.Size))
	case fencedstore.Repeated:
		c.repeats.Inc()
	case fencedstore.Fenced, fencedstore.Conflict, fencedstore.KeyReused, fencedstore.TooLarge, fencedstore.DataLost:
		c.refusals.WithLabelValues(e.Kind.String()).Inc()
	case fencedstore.Failed, fencedstore.UnknownOutcome:
		// A call that its caller cancelled in time says nothing about the store.
		if e.Kind == fencedstore.UnknownOutcome || !errors.Is(e.Err, context.Canceled) {
			c.failures.WithLabelValues(e.Kind.String()).Inc()
		}
	case fencedstore.ServerChanged:
		c.changes.WithLabelValues(e.Change).Inc()
	case fencedstore.Opened, fencedstore.Deleted:
	}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	ch <- c.heldDesc
	ch <- c.expiringDesc
	ch <- c.remainingDesc
	for _, part := range c.parts {
		part.Describe(ch)
	}
}

// Collect implements [prometheus.Collector]. The time left is worked out now,
// so it goes on falling while renewals hang and no event comes.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	sum := c.held.summarize()
	ch <- gauge(c.heldDesc, float64(sum.held))
	ch <- gauge(c.expiringDesc, float64(sum.expiring))
	if sum.least.set {
		ch <- gauge(c.remainingDesc, sum.least.value.Seconds())
	}
	for _, part := range c.parts {
		part.Collect(ch)
	}
}

// histogram has classic buckets only. Given native ones too, a Prometheus that
// takes those drops the _bucket and _count series that the rules are built on.
func (c *Collector) histogram(name, help string, buckets []float64) prometheus.Histogram {
	h := prometheus.NewHistogram(prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets})
	c.parts = append(c.parts, h)
	return h
}

func (c *Collector) counter(name, help string) prometheus.Counter {
	counter := prometheus.NewCounter(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help})
	c.parts = append(c.parts, counter)
	return counter
}

func (c *Collector) counters(name, help, label string) *prometheus.CounterVec {
	vec := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, []string{label})
	c.parts = append(c.parts, vec)
	return vec
}

var serverChanges = [...]batch.ChangeKind{batch.Replaced, batch.NearlyFull, batch.ReplicaLeftOut, batch.ReplicaBack}

func lossLabel(err error) string {
	if lost, ok := errors.AsType[*redislease.LostError](err); ok {
		return reasonLabel(lost.Reason)
	}
	return "unknown"
}

func reasonLabel(r redislease.LossReason) string {
	return strings.ReplaceAll(r.String(), " ", "_")
}

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(namespace+"_"+name, help, labels, nil)
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}
