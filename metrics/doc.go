// Package metrics exports leases and checkpoints to Prometheus.
//
// A [Collector] runs inside each worker and counts the events of its lease
// client and its store. A frozen worker cannot raise its own alarm, so an
// [Observer] runs somewhere else and reads the leases in Redis.
//
// Names, owners and labels of leases never become Prometheus labels, so the
// number of series is fixed. To add labels of your own, register a collector
// through [prometheus.WrapRegistererWith].
//
// The deploy directory has alert rules and a Grafana dashboard for these
// metrics, and docs/operations.md describes each of them.
package metrics

// namespace starts the name of every metric.
const namespace = "fencepost"
