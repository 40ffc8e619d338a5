package report_test

import (
	"bytes"
	"encoding/xml"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/compare/internal/plan"
	"github.com/fencepost/fencepost/compare/internal/report"
	"github.com/fencepost/fencepost/compare/internal/trial"
)

func newReport(t *testing.T) report.Report {
	p, err := plan.New(plan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return report.Report{Plan: p, Samples: plan.Samples{}, Judge: true}
}

func add(r report.Report, row, id string, m trial.Measure, rounds ...float64) {
	entry := plan.Entry{Row: row, Contender: id}
	for _, v := range rounds {
		r.Samples[entry] = append(r.Samples[entry], trial.Sample{Values: map[trial.Measure]float64{m: v}})
	}
}

func TestTargetsAreJudgedOnMediansAgainstTheBestPeer(t *testing.T) {
	r := newReport(t)
	add(r, plan.Spread, "fencepost", trial.Rate, 10, 100_000, 900_000)
	add(r, plan.Spread, "bare/pipe", trial.Rate, 500_000)
	add(r, plan.Spread, "redsync", trial.Rate, 20_000)
	add(r, plan.Spread, "redislock/pipe", trial.Rate, 50_000, 70_000)
	add(r, plan.Contend, "fencepost", trial.WaitP99, 80)
	add(r, plan.Contend, "redsync", trial.WaitP99, 3000)
	add(r, plan.Contend, "redislock/1ms", trial.WaitP99, 200)
	add(r, plan.Solo, "fencepost", trial.Rate, 9)
	add(r, plan.Solo, "redislock", trial.Rate, 12)
	add(r, plan.Held, "fencepost", trial.TotalCPU, 1)
	add(r, plan.HeldFew, "fencepost", trial.TotalCPU, 2)

	got := regexp.MustCompile(" +").ReplaceAllString(r.Markdown(), " ")
	for _, want := range []string{
		"| 1.67 × (100,000 against 60,000, redislock/pipe) | **missed** |",
		"| 5.00 × (100,000 against 20,000, redsync) | met |",
		"| 0.400 × (80.0 against 200, redislock/1ms) | **missed** |",
		"| 0.500 × (1.00 against 2.00, row held-few) | met |",
		"| One goroutine | grants/s | redislock | 12.0 | 9.00 |",
		"| 100,000 (10.0 to 900,000) |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
	if strings.Contains(got, "SET NX PX") {
		t.Error("a target was judged without its baseline")
	}
	if err := r.Err(); err != nil {
		t.Errorf("a missed target is not an error: %v", err)
	}
	if r.Judge = false; strings.Contains(r.Markdown(), "missed") {
		t.Error("a brief run judged speed")
	}
}

func TestOnlyFencepostsFaultsFailTheRun(t *testing.T) {
	for _, sample := range []trial.Sample{{Violations: 1}, {Errors: 1, Err: errors.New("refused")}} {
		r := newReport(t)
		r.Samples[plan.Entry{Row: plan.Contend, Contender: "redsync"}] = []trial.Sample{sample}
		if r.Err() != nil || !strings.Contains(r.Markdown(), "Fault in contend, redsync") {
			t.Errorf("a peer's %+v should be shown and no more: %v", sample, r.Err())
		}
		r.Samples[plan.Entry{Row: plan.Contend, Contender: "fencepost"}] = []trial.Sample{sample}
		if r.Err() == nil {
			t.Errorf("fencepost's %+v passed", sample)
		}
	}
	r := newReport(t)
	if add(r, plan.Held, "fencepost", trial.Lost, 1); r.Err() == nil {
		t.Error("a lost lease passed")
	}
}

func TestThePlotShowsEachLibraryAtItsDefaultsAndItsBest(t *testing.T) {
	r := newReport(t)
	add(r, plan.Spread, "redsync", trial.Rate, 1000)
	add(r, plan.Spread, "redsync/pipe", trial.Rate, 2000)
	add(r, plan.Spread, "redsync/duplex", trial.Rate, 3000)
	var svg bytes.Buffer
	if err := r.WriteSVG(&svg); err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal(svg.Bytes(), new(struct{})); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{">redsync<": true, ">redsync/duplex<": true, ">3,000<": true, ">redsync/pipe<": false} {
		if strings.Contains(svg.String(), text) != want {
			t.Errorf("%s shown: want %v", text, want)
		}
	}
}
