//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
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
	url := c.pooler()
	c.env = append(c.env, "DATABASE_URL="+url, "FENCEPOST_SQL_URL="+url)

	// A token in each transaction gets through. PGOPTIONS cannot, so that worker is refused.
	showPool(c)
	c.fails(runThread, "has no token")
}

func TestPsycopgWriter(t *testing.T) {
	writer := python + " checks/writer.py 42 "
	c := onStage(t).scene(t)
	c.do(protect)
	c.do("leasectl run 42 -- " + writer + "a")
	c.fails(writer+"b", "ZF001: fencepost: the writer has no token")
	// Frozen inside a pipeline, it has its transaction open, and the server sets no timer.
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

func TestBusyEventLoopLosesNoSave(t *testing.T) {
	c := onStage(t).scene(t)
	c.do(protect)
	busy := c.start("leasectl run 42 -- node checks/busy.js 42")
	var paused bool
	c.until(func() bool {
		c.must(c.db.QueryRow(`SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database()
			AND backend_xid IS NOT NULL AND state_change < now() - interval '10.2 s'`).Scan(&paused))
		return paused || busy.HasExited()
	})
	c.must(c.finish(busy))
	if c.said(busy, "done"); !paused {
		t.Error("no save was paused for more than 10 s")
	}
}

func TestRetentionJob(t *testing.T) {
	c := onStage(t).scene(t)
	c.do(protect)
	for _, thread := range []string{"old", "saving", "recent"} {
		c.do("leasectl run " + thread + " -- node worker.js " + thread)
	}
	const asHolder = "SELECT fencepost_hold('%s', fence) FROM fencepost_checkpoints WHERE name = '%[1]s';"
	for _, thread := range []string{"old", "saving"} {
		_, err := c.db.Exec(fmt.Sprintf(asHolder+`UPDATE checkpoints SET checkpoint = checkpoint || '{"ts": "2020-01-01T00:00:00Z"}' WHERE thread_id = '%[1]s'`, thread))
		c.must(err)
	}
	// The job finds this thread old, and then meets its holder's save.
	const save = "INSERT INTO checkpoints (thread_id, checkpoint_id, checkpoint) VALUES ('saving', gen_random_uuid(), jsonb_build_object('ts', now()))"
	tx, err := c.db.Begin()
	c.must(err)
	_, err = tx.Exec(fmt.Sprintf(asHolder, "saving") + save)
	c.must(err)
	var token string
	c.must(tx.QueryRow("SELECT fence FROM fencepost_checkpoints WHERE name = 'saving'").Scan(&token))
	job := c.start(`psql "$DATABASE_URL" -v ON_ERROR_STOP=1 -f retention.sql`)
	c.until(func() (waits bool) {
		c.must(c.db.QueryRow("SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'").Scan(&waits))
		return waits || job.HasExited()
	})
	c.must(errors.Join(tx.Commit(), c.finish(job)))
	_, err = c.db.Exec("SET LOCAL fencepost.token = " + token + "; " + save)
	c.must(err)

	c.do("env FENCEPOST_STORE_FENCE_FOR=1ms leasectl sql sweep")
	for _, names := range []string{
		"thread_id FROM checkpoints", "thread_id FROM checkpoint_blobs", "thread_id FROM checkpoint_writes",
		"encode(name, 'escape') FROM fencepost_checkpoints", "encode(name, 'escape') FROM fencepost_history",
	} {
		var left string
		c.must(c.db.QueryRow("SELECT string_agg(DISTINCT name, ' ') FROM (SELECT " + names + ") AS names (name)").Scan(&left))
		if left != "recent saving" {
			t.Errorf("%s: got %q; want recent and saving", names, left)
		}
	}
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
