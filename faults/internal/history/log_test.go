package history

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestLogFollowsAGrowingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "w1.jsonl")
	log := Follow("w1", path)
	read := func() {
		t.Helper()
		if err := log.Read(); err != nil {
			t.Fatal(err)
		}
	}
	read()
	rec, err := NewRecorder(path)
	if err != nil {
		t.Fatal(err)
	}
	defer rec.Close()

	const token = 1<<53 - 1
	end := rec.Begin(Input{Kind: Put, Name: "a\n", Token: token})
	read()
	if op := log.Ops[0]; op.Return != Never || op.Out.Result != Unknown || op.In.Token != token {
		t.Fatalf("a call in flight was read as %v", op)
	}
	end(Output{Result: OK, Version: 3})
	read()
	if op := log.Ops[0]; len(log.Ops) != 1 || op.Return < op.Call || op.Return == Never || op.Out.Version != 3 {
		t.Fatalf("a finished call was read as %v", log.Ops)
	}

	var timeline strings.Builder
	if err := WriteTimeline(&timeline, Merge(log)); err != nil {
		t.Fatal(err)
	}
	if got := timeline.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "-> ok version=3") {
		t.Fatalf("timeline: %q", got)
	}
}

func TestLogSkipsOnlyAnUnfinishedLastLine(t *testing.T) {
	const call = `{"id":1,"at":5,"in":{"kind":"put"}}` + "\n"
	for text, valid := range map[string]bool{
		call + `{"id":1,"at":6,"ou`:                           true,
		call + `{"id":1,"at":6,"ou` + "\n":                    false,
		call + `{"id":2,"at":6,"out":{"result":"ok"}}` + "\n": false,
	} {
		path := filepath.Join(t.TempDir(), "w1.jsonl")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		log := Follow("w1", path)
		if err := log.Read(); (err == nil) != valid || log.Ops[0].Return != Never {
			t.Errorf("%q: error %v, calls %v", text, err, log.Ops)
		}
	}
}
