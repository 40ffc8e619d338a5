package suite

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fencepost/fencepost/faults/internal/rig"
)

// report collects what parts found. It is safe for concurrent use.
type report struct {
	opts  Options
	began time.Time

	mu              sync.Mutex
	rows            map[string]*tally // of the table's rounds that passed
	total           tally
	summaries       map[string]string // of the other parts
	failed, skipped []string
}

func newReport(o Options) *report {
	return &report{opts: o, began: time.Now(), rows: map[string]*tally{}, summaries: map[string]string{}}
}

func (r *report) add(p part, t *trial, took time.Duration, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	say := func(verdict, detail string) {
		fmt.Fprintf(r.opts.Progress, "%-4s %-23s %5.1fs  %s\n", verdict, p.name, took.Seconds(), detail)
	}
	switch {
	case errors.Is(err, rig.ErrMissing) && !r.opts.Strict:
		r.skipped = append(r.skipped, p.name)
		say("skip", err.Error())
	case errors.Is(err, rig.ErrMissing):
		r.failed = append(r.failed, p.name)
		say("FAIL", err.Error())
	case err != nil:
		r.failed = append(r.failed, p.name)
		again := fmt.Sprintf("go -C faults run . -seed %d -only %s", r.opts.Seed, p.name)
		if r.opts.Long {
			again += " -long"
		}
		if p.pass > 1 {
			again += fmt.Sprint(" -passes ", p.pass)
		}
		detail := fmt.Sprintf("seed %d\n%v\ntimeline and logs: %s\nthe same schedule again: %s", r.opts.Seed, err, t.dir, again)
		say("FAIL", strings.ReplaceAll(detail, "\n", "\n     "))
	case p.pass == 0:
		r.summaries[p.name] = t.summary
		say("ok", t.summary)
	default:
		if r.rows[p.name] == nil {
			r.rows[p.name] = &tally{}
		}
		r.rows[p.name].add(t.tally)
		r.total.add(t.tally)
		say("ok", fmt.Sprintf("pass %d: %d operations; %d faults so far", p.pass, t.tally.operations, len(r.total.recoveries)))
	}
}

// wantsMore reports whether the long run should make another pass.
func (r *report) wantsMore() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	short := len(r.total.recoveries) < longFaults || r.total.operations < longOperations
	return short && len(r.failed) == 0 && (len(r.rows) > 0 || len(r.skipped) == 0)
}

// finish prints the results as Markdown, once every part has ended.
func (r *report) finish() error {
	var b strings.Builder
	if len(r.rows) > 0 {
		b.WriteString("| Fault | Promises that hold | Faults | Time to recover, median | Worst | Command: `-only` |\n|---|---|--:|--:|--:|---|\n")
		for _, f := range catalog {
			if row := r.rows[f.name]; row != nil {
				times := slices.Sorted(slices.Values(row.recoveries))
				fmt.Fprintf(&b, "| %s | %v | %d | %d ms | %d ms | `%s` |\n",
					f.what, f.promises, len(times), times[len(times)/2].Milliseconds(), times[len(times)-1].Milliseconds(), f.name)
			}
		}
		fmt.Fprintf(&b, "\nThe rounds that passed had %d faults and %d operations, with %d grants, %d acknowledged writes and %d stale writes refused.\n\n",
			len(r.total.recoveries), r.total.operations, r.total.grants, r.total.writes, r.total.stale)
	}
	for _, name := range slices.Sorted(maps.Keys(r.summaries)) {
		fmt.Fprintf(&b, "- `%s`: %s\n", name, r.summaries[name])
	}
	fmt.Fprintf(&b, "\nSeed %d; %v; %d failed, %d skipped.\n", r.opts.Seed, time.Since(r.began).Round(time.Second), len(r.failed), len(r.skipped))
	if _, err := fmt.Fprint(r.opts.Results, b.String()); err != nil {
		return err
	}

	switch {
	case len(r.failed) > 0:
		return fmt.Errorf("with seed %d, these failed: %s", r.opts.Seed, strings.Join(r.failed, ", "))
	case len(r.rows)+len(r.summaries) == 0:
		return errors.New("nothing ran")
	}
	return nil
}
