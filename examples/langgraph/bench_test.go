//go:build unix

package main

import (
	"fmt"
	"strings"
	"testing"
)

// BenchmarkStep runs b.N threads of 54 steps on plain tables and on protected
// ones, in turns, and reports the ratio of their times.
func BenchmarkStep(b *testing.B) {
	var s stage
	defer s.close()
	if err := s.prepare(); err != nil {
		b.Fatal(err)
	}
	for _, commit := range []string{"on", "off"} {
		b.Run("synchronous_commit="+commit, func(b *testing.B) {
			c := s.scene(b)
			_, err := c.db.Exec("DROP FUNCTION audit CASCADE")
			c.must(err)
			c.do(protect)
			p := c.do(fmt.Sprintf("node checks/bench.js %d %s", b.N, commit))
			for _, durability := range []string{"async", "sync"} {
				var plain, protected float64
				_, err := fmt.Sscanf(c.said(p, "="+durability), "durability="+durability+" %f %f", &plain, &protected)
				c.must(err)
				b.ReportMetric(plain, durability+"-plain-µs/step")
				b.ReportMetric(protected/plain, durability+"-ratio")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkPythonHold makes 500 requests with a hold and without, in turns, and then holds 1,000 leases.
func BenchmarkPythonHold(b *testing.B) {
	var s stage
	defer s.close()
	if err := s.prepare(); err != nil {
		b.Fatal(err)
	}
	c := s.scene(b)
	_, err := c.db.Exec("DROP FUNCTION audit CASCADE")
	c.must(err)
	for line := range strings.Lines(c.do(python + " -m checks.bench 500").Stdout.String()) {
		var value float64
		var unit string
		_, err := fmt.Sscan(line, &value, &unit)
		c.must(err)
		b.ReportMetric(value, unit)
	}
	b.ReportMetric(0, "ns/op")
}
