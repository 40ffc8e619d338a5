package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/notify"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// fleetTimeout bounds a FleetObserver's read, well below the usual scrape_timeout.
const fleetTimeout = 4 * time.Second

// fleetOutcomes are the events that end a run.
var fleetOutcomes = [...]fleet.EventKind{fleet.Finished, fleet.Failed, fleet.Interrupted, fleet.Superseded, fleet.Slept, fleet.Cancelled}

// FleetCollector is a [prometheus.Collector] that counts what one worker does
// for one fleet. It is safe for concurrent use.
type FleetCollector struct {
	runs                     [len(fleetOutcomes)]atomic.Uint64
	takeovers, parks, losses atomic.Uint64
	changes                  [len(serverChanges)]atomic.Uint64
	slowed                   atomic.Bool

	runsDesc, takeoversDesc, parksDesc, lossesDesc, changesDesc, slowedDesc *prometheus.Desc
}

// NewFleetCollector returns a collector for the fleet with the given name. Give
// its OnEvent to [fleet.Options]. Collectors of different fleets can share a registry.
// If the name is too long for a fleet, registering the collector fails.
func NewFleetCollector(name string) *FleetCollector {
	return &FleetCollector{
		runsDesc:      fleetDesc(name, "runs_total", "Calls of this worker's handler that have ended.", "outcome"),
		takeoversDesc: fleetDesc(name, "takeovers_total", "Names that this worker took over from one that stopped without reporting."),
		parksDesc:     fleetDesc(name, "parks_total", "Names that this worker parked."),
		lossesDesc:    fleetDesc(name, "data_losses_total", "Signs that this worker found of Redis having lost the fleet's data."),
		changesDesc:   fleetDesc(name, "redis_changes_total", "Changes that this fleet found in its Redis.", "change"),
		slowedDesc:    fleetDesc(name, "slowed_down", "1 while this worker takes one name a second, because every run fails."),
	}
}

// OnEvent counts an event.
func (c *FleetCollector) OnEvent(e fleet.Event) {
	switch {
	case e.Kind == fleet.Started && e.Takeover:
		c.takeovers.Add(1)
	case e.Kind == fleet.GaveUp:
		c.parks.Add(1)
	case e.Kind == fleet.DataLost:
		c.losses.Add(1)
	case e.Kind == fleet.SlowedDown, e.Kind == fleet.Recovered:
		c.slowed.Store(e.Kind == fleet.SlowedDown)
	}
	for i, kind := range fleetOutcomes {
		if e.Kind == kind {
			c.runs[i].Add(1)
		}
	}
	for i, change := range serverChanges {
		if e.Change == string(change) {
			c.changes[i].Add(1)
		}
	}
}

// Describe implements [prometheus.Collector].
func (c *FleetCollector) Describe(ch chan<- *prometheus.Desc) {
	ch <- c.runsDesc
	ch <- c.takeoversDesc
	ch <- c.parksDesc
	ch <- c.lossesDesc
	ch <- c.changesDesc
	ch <- c.slowedDesc
}

// Collect implements [prometheus.Collector].
func (c *FleetCollector) Collect(ch chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, count *atomic.Uint64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(count.Load()), labels...)
	}
	for i, kind := range fleetOutcomes {
		send(c.runsDesc, &c.runs[i], kind.String())
	}
	for i, change := range serverChanges {
		send(c.changesDesc, &c.changes[i], string(change))
	}
	send(c.takeoversDesc, &c.takeovers)
	send(c.parksDesc, &c.parks)
	send(c.lossesDesc, &c.losses)
	ch <- gauge(c.slowedDesc, oneIf(c.slowed.Load()))
}

// FleetObserver is a [prometheus.Collector] that reads a fleet's counts from
// Redis, in one cheap call a scrape. Every observer of a fleet sees the same
// counts, and one that runs outside the workers sees them when all are dead.
type FleetObserver struct {
	fleet                                       *fleet.Fleet
	log                                         *notify.Log
	up, backlog, running, parked, sleeping, lag *prometheus.Desc
}

// NewFleetObserver returns an observer of f. It does no I/O, and tells f's
// logger why a read failed. If f is nil, registering the observer fails with an
// error that matches [redislease.ErrInvalid].
func NewFleetObserver(f *fleet.Fleet) *FleetObserver {
	if f == nil {
		bad := invalidDesc(errors.New("the fleet given to NewFleetObserver is nil"))
		return &FleetObserver{up: bad, backlog: bad, running: bad, parked: bad, sleeping: bad, lag: bad}
	}
	return &FleetObserver{
		fleet:    f,
		log:      notify.NewLog(f.Logger()),
		up:       fleetDesc(f.Name(), "up", "1 if the fleet's set could be read."),
		backlog:  fleetDesc(f.Name(), "backlog", "Unfinished names that are not running, sleeping or parked."),
		running:  fleetDesc(f.Name(), "running", "Names with a run that has not reported."),
		parked:   fleetDesc(f.Name(), "parked", "Names that have used all their attempts."),
		sleeping: fleetDesc(f.Name(), "sleeping", "Names that wait for their time, or for an Add."),
		lag:      fleetDesc(f.Name(), "lag_seconds", "How long the first name that is due has waited for a worker."),
	}
}

// Describe implements [prometheus.Collector].
func (o *FleetObserver) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{o.up, o.backlog, o.running, o.parked, o.sleeping, o.lag} {
		ch <- desc
	}
}

// Collect implements [prometheus.Collector]. It never fails the scrape. If Redis
// does not answer within 4 s, it leaves the counts out rather than report zeros.
func (o *FleetObserver) Collect(ch chan<- prometheus.Metric) {
	if o.fleet == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), fleetTimeout)
	defer cancel()
	stats, err := o.fleet.Stats(ctx)
	ch <- gauge(o.up, oneIf(err == nil))
	if err != nil {
		o.log.Print(slog.LevelWarn, "observer cannot read a fleet", slog.Any("error", err))
		return
	}
	ch <- gauge(o.backlog, float64(stats.Waiting))
	ch <- gauge(o.running, float64(stats.Running))
	ch <- gauge(o.parked, float64(stats.Parked))
	ch <- gauge(o.sleeping, float64(stats.Sleeping))
	ch <- gauge(o.lag, stats.Lag.Seconds())
}

func fleetDesc(fleetName, name, help string, labels ...string) *prometheus.Desc {
	if len(fleetName) > keys.MaxName {
		return invalidDesc(keys.CheckName(fleetName))
	}
	if !utf8.ValidString(fleetName) { // as a label's value must be
		fleetName = strconv.QuoteToASCII(fleetName)
	}
	return prometheus.NewDesc(namespace+"_fleet_"+name, help, labels, prometheus.Labels{"fleet": fleetName})
}

// invalidDesc is how a constructor that returns no error reports one: Register does.
func invalidDesc(err error) *prometheus.Desc {
	return prometheus.NewInvalidDesc(fmt.Errorf("metrics: %w: %w", redislease.ErrInvalid, err))
}
