package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/compose"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/einostore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

var (
	_ compose.CheckPointStore = einostore.Store{}
	_ adk.CheckPointDeleter   = einostore.Store{}
)

func TestMain(m *testing.M) { servertest.Main(m) }

func TestGraphResumesOnAnotherWorkerAndTheFirstIsRefused(t *testing.T) {
	// A runs one node before it meets the fence, and never the one after it.
	const want = `draft by A
A is interrupted. Redis loses its data, and B takes the thread.
review by B
publish by B
B finishes with "a post, draft by A, review by B, publish by B". A resumes, unaware.
review by A
A is refused: `
	var out strings.Builder
	if err := takeover(t.Context(), &out); err != nil || !strings.HasPrefix(out.String(), want) {
		t.Fatalf("got %v after:\n%s", err, &out)
	}
}

func TestGraphDoesNotRunWithoutAWriter(t *testing.T) {
	graph, err := newGraph(t.Context(), "A", func(step string) { t.Errorf("%s ran", step) })
	if err != nil {
		t.Fatal(err)
	}
	if _, err := graph.Invoke(t.Context(), "", compose.WithCheckPointID(thread)); !errors.Is(err, fencedstore.ErrInvalid) {
		t.Fatalf("got %v; want ErrInvalid", err)
	}
}
