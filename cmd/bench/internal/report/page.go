package report

import (
	_ "embed"
	"html/template"
	"io"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
)

//go:embed page.html
var pageSource string

// WriteHTML writes the report as one page that needs no network and no script.
func (r Report) WriteHTML(w io.Writer) error {
	type section struct {
		Name   string
		Charts []figure
		Stale  []scenario.Moment
	}
	var sections []section
	for _, res := range r.Results {
		s := section{Name: res.Scenario}
		var err error
		if s.Charts, err = charts(res); err != nil {
			return err
		}
		for _, m := range res.Timeline {
			if m.Detail != "" {
				s.Stale = append(s.Stale, m)
			}
		}
		if len(s.Charts) > 0 {
			sections = append(sections, s)
		}
	}
	page, err := template.New("page").Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(w, struct {
		Report
		Problems []string
		Table    [][]string
		Sections []section
	}{r, r.problems(), r.table(), sections})
}
