package plan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/compare/internal/plan"
)

func TestPlansFitTheirBudgets(t *testing.T) {
	for brief, budget := range map[bool]time.Duration{false: 13 * time.Minute, true: 45 * time.Second} {
		p, err := plan.New(plan.Options{Brief: brief})
		if err != nil {
			t.Fatal(err)
		}
		if p.Estimate() > budget {
			t.Errorf("brief=%v: the plan takes %v, over %v", brief, p.Estimate(), budget)
		}
	}
}

func TestChoosingRowsAndContenders(t *testing.T) {
	p, err := plan.New(plan.Options{Rows: []string{"solo", "saves"}, Contenders: []string{"redsync", "rueidislock/*"}, Duration: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, row := range p.Rows {
		for _, c := range row.Contenders {
			got = append(got, row.Name+":"+c.ID+":"+row.Window.Length.String())
		}
	}
	want := "solo:redsync:1h0m0s solo:rueidislock/1key:1h0m0s solo:rueidislock/nocache:1h0m0s"
	if strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, opts := range map[string]plan.Options{
		`"sprad"`:   {Rows: []string{"sprad"}},
		`"redsync"`: {Rows: []string{"saves"}, Contenders: []string{"redsync"}},
		"negative":  {Rounds: -1},
	} {
		if _, err := plan.New(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %s", opts, err, want)
		}
	}
}
