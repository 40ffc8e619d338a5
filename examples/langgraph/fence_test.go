//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// wakeDuringItsSuccessorsNode has two workers in the same node, and lets the stale
// one finish it first. It returns how many more nodes that one ran.
func wakeDuringItsSuccessorsNode(c *scene, durability string) (nodes int) {
	stale := c.start(runThread + " " + durability)
	first := c.untilSearch(stale)
	c.flushRedis()
	successor := c.start(runThread + " sync")
	second := c.untilSearch(successor)
	first.answer("more")
	nodes = c.until(stale.HasExited)
	c.said(stale, refusal)
	second.answer("enough")
	c.must(c.finish(successor))
	return nodes
}

func TestOnlySyncDurabilityStopsARefusedWorkerAtOnce(t *testing.T) {
	for _, durability := range []string{"sync", "default"} {
		t.Run(durability, func(t *testing.T) {
			c := onStage(t).scene(t)
			c.do(protect)
			if nodes := wakeDuringItsSuccessorsNode(c, durability); (nodes == 0) != (durability == "sync") {
				t.Errorf("the stale worker ran %d more nodes", nodes)
			}
			c.sound(1)
		})
	}
}

func TestProtectingOnlyCheckpointsLetsPendingWritesIn(t *testing.T) {
	c := onStage(t).scene(t)
	c.do("leasectl sql protect checkpoints --column thread_id")
	wakeDuringItsSuccessorsNode(c, "sync")
	if v := c.verdict(); v.staleWrites == 0 || v.staleCheckpoints > 0 {
		t.Errorf("got %#v; want stale rows in checkpoint_writes alone", v)
	}
}

func TestEditsFromOutsideARunNeedTheLease(t *testing.T) {
	c := onStage(t).scene(t)
	c.do(protect)
	c.do(runThread)
	for _, edit := range []string{"node checks/edit.js updateState 42", "node checks/edit.js deleteThread 42"} {
		c.fails(edit, "has no token")
		c.do("leasectl run 42 -- " + edit)
	}
	if c.verdict().finished != 0 {
		t.Error("the thread was not deleted")
	}
}

func TestThroughPgBouncer(t *testing.T) {
	c := onStage(t).scene(t)
	var database string
	c.must(c.db.QueryRow("SELECT current_database()").Scan(&database))
	pooler := sqlservers.PgBouncer(t, c.postgres, "ignore_startup_parameters=options",
		"[databases]", database+" = host="+strings.Replace(c.postgres.Addr(), ":", " port=", 1))
	url := strings.Replace(c.databaseURL(database), c.postgres.Addr(), pooler.Addr(), 1)
	c.env = append(c.env, "DATABASE_URL="+url, "FENCEPOST_SQL_URL="+url)

	// A token in each transaction gets through. PGOPTIONS is dropped, so that worker is refused.
	showPool(c)
	c.fails(runThread, "has no token")
}

func TestPsycopgWriter(t *testing.T) {
	const writer = "/usr/bin/python3 checks/writer.py 42 " // Debian's, which has python3-psycopg
	c := onStage(t).scene(t)
	c.do(protect)
	c.do("leasectl run 42 -- " + writer + "a")
	c.fails(writer+"b", "ZF001: fencepost: the writer has no token")
	// Frozen inside a pipeline, it holds the fence's row and is not idle.
	frozen := c.start("leasectl run 42 --ttl 1h -- " + writer + "c freeze")
	c.until(func() bool { return frozen.LineWith("frozen") != "" || frozen.HasExited() })
	c.flushRedis()
	c.said(c.do("leasectl run 42 -- "+writer+"d"), "ended the database session of a frozen writer")
	var landed string
	c.must(c.db.QueryRow("SELECT string_agg(version, '' ORDER BY version) FROM checkpoint_blobs").Scan(&landed))
	if landed != "aadd" {
		t.Errorf("the blobs that landed are %q; want aadd", landed)
	}
	c.fails(writer+"e", "token 7 is below the fence", "PGOPTIONS=-c fencepost.token=7")
}

func TestValidationSuiteGivesTheSameResults(t *testing.T) {
	c := onStage(t).scene(t)
	plain := validate(c, "plain")
	counts := map[string]int{}
	for _, status := range plain {
		counts[status]++
	}
	if t.Logf("on plain tables: %v", counts); counts["passed"] < 100 {
		t.Fatal("too few tests passed for the comparison to mean anything")
	}
	for _, tables := range []string{"protected", "strict"} {
		if results := validate(c, tables); !maps.Equal(results, plain) {
			maps.DeleteFunc(results, func(name, status string) bool { return plain[name] == status })
			t.Errorf("on %s tables, these differ: %v", tables, results)
		}
	}
}

// validate returns the status of each test of LangGraph's suite.
func validate(c *scene, tables string) map[string]string {
	file := filepath.Join(c.bin, tables+".json")
	p := c.start(`node_modules/.bin/vitest run --globals --testTimeout 120000 --hookTimeout 120000 --reporter json --outputFile "$REPORT" checks`,
		"TABLES="+tables, "REPORT="+file)
	_ = c.finish(p) // the report says more than the status
	var report struct {
		TestResults []struct {
			AssertionResults []struct{ FullName, Status string }
		}
	}
	text, err := os.ReadFile(file)
	c.must(errors.Join(err, json.Unmarshal(text, &report)))
	results := map[string]string{}
	for _, file := range report.TestResults {
		for i, test := range file.AssertionResults {
			results[fmt.Sprint(i, " ", test.FullName)] = test.Status
		}
	}
	return results
}
