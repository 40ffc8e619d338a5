package scenario

import (
	"math"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/load"
)

// A Result is what one scenario measured and found. It is one of the "results" that
// bench --json prints, beside "server", "latency_ms", "version" and "interrupted".
// Its JSON fields are only ever added to.
//
// "unfinished_waits" are those that the end of the run cut short. "fairness" is Jain's
// index over the workers' grants, for the least fair name. "errors" counts failed calls
// and lost leases. "stale_writes_tried" are the zombies' writes that the store answered.
// "violations" is the sum of the four checks: "stale_writes_accepted",
// "overlapping_holders", "tokens_not_grown" and "lost_increments".
type Result struct {
	Scenario     string  `json:"scenario"`
	Workers      int     `json:"workers"`
	Clients      int     `json:"clients"`
	Names        int     `json:"names"`
	Permits      int     `json:"permits,omitempty"`
	HoldMS       float64 `json:"hold_ms,omitempty"`
	CohortMS     float64 `json:"cohort_ms,omitempty"`
	PayloadBytes int     `json:"payload_bytes,omitempty"`
	Unfenced     bool    `json:"unfenced,omitempty"`
	Seconds      float64 `json:"seconds"`

	Grants       int64    `json:"grants"`
	GrantsPerSec float64  `json:"grants_per_sec"`
	Wait         *Latency `json:"wait_ms,omitempty"`
	Unfinished   int64    `json:"unfinished_waits"`
	Fairness     float64  `json:"fairness,omitempty"`

	Saves       int64    `json:"saves"`
	SavesPerSec float64  `json:"saves_per_sec"`
	Save        *Latency `json:"save_ms,omitempty"`

	// Renewing covers the renew scenario's quiet half, and DuringSaves its other half.
	*Renewing
	DuringSaves *Renewing `json:"during_saves,omitempty"`

	Errors     int64  `json:"errors"`
	FirstError string `json:"first_error,omitempty"`

	load.Findings

	GrantsByWorker []int64  `json:"-"`
	Timeline       []Moment `json:"-"`
}

// Renewing describes the renewals in one stretch of time.
type Renewing struct {
	Renewals int64    `json:"renewals"`
	Renew    *Latency `json:"renew_ms,omitempty"`
	// LeastLeftMS is the least time that any lease had left when its renewal came back.
	LeastLeftMS float64 `json:"least_left_ms"`
	TTLMS       float64 `json:"ttl_ms"`
}

// Latency summarises a histogram, in milliseconds.
type Latency struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
	// Curve has a point for each of CurveSteps steps from p0 to p99.99.
	Curve []float64 `json:"-"`
}

// CurveSteps is how many steps of a Latency's Curve make one nine: with 10, the
// points 10, 20 and 30 are p90, p99 and p99.9.
const CurveSteps = 10

// A Moment is one event in the life of a name that zombies held.
type Moment struct {
	At    time.Duration
	Kind  MomentKind
	Token int64
	// Detail is the store's answer to a stale write.
	Detail string
}

// MomentKind says what happened at a Moment.
type MomentKind int

// The kinds of Moment.
const (
	Granted MomentKind = iota
	Saved
	CutOff
	Ended
	StaleRefused
	StaleAccepted
)

// latencyOf returns nil if nothing was recorded.
func latencyOf(h *load.Histogram) *Latency {
	if h.Count() == 0 {
		return nil
	}
	l := &Latency{P50: h.At(50), P90: h.At(90), P99: h.At(99), P999: h.At(99.9), Max: h.At(100)}
	for step := range 4*CurveSteps + 1 {
		l.Curve = append(l.Curve, h.At(100-100*math.Pow(10, -float64(step)/CurveSteps)))
	}
	return l
}

func rounded(v float64, places int) float64 {
	scale := math.Pow10(places)
	return math.Round(v*scale) / scale
}
