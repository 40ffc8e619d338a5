package notify

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
)

func TestBackloggedQueueDropsRoutineItemsFirstAndSaysSo(t *testing.T) {
	var log bytes.Buffer
	var got []int
	started, resume := make(chan struct{}), make(chan struct{})
	q := NewQueue(func(n int) {
		if n == 0 {
			close(started)
			<-resume
			panic("boom")
		}
		got = append(got, n)
	}, slog.New(slog.NewTextHandler(&log, nil)))

	q.Push(0, true)
	<-started
	for n := range routineLimit + 7 {
		q.Push(n+1, true)
	}
	q.Push(-1, false)
	close(resume)
	q.Flush(t.Context())

	if len(got) != routineLimit+1 || got[routineLimit-1] != routineLimit || got[routineLimit] != -1 {
		t.Errorf("%d items, ending in %v", len(got), got[len(got)-2:])
	}
	if text := log.String(); !strings.Contains(text, "dropped=7") || !strings.Contains(text, "panic=boom") {
		t.Errorf("logged: %s", text)
	}
}
