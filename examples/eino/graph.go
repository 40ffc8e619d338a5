package main

import (
	"context"
	"errors"

	"github.com/cloudwego/eino/compose"

	"github.com/fencepost/fencepost/fencedstore/einostore"
)

// newGraph compiles draft → review → publish, which stops for approval before
// each of the last two. The nodes are plain functions, and call no model. Each
// signs its work, and tells ran.
func newGraph(ctx context.Context, worker string, ran func(step string)) (compose.Runnable[string, string], error) {
	g := compose.NewGraph[string, string]()
	previous := compose.START
	for _, node := range []string{"draft", "review", "publish"} {
		work := compose.InvokableLambda(func(_ context.Context, text string) (string, error) {
			step := node + " by " + worker
			ran(step)
			return text + ", " + step, nil
		})
		if err := errors.Join(g.AddLambdaNode(node, work), g.AddEdge(previous, node)); err != nil {
			return nil, err
		}
		previous = node
	}
	if err := g.AddEdge(previous, compose.END); err != nil {
		return nil, err
	}
	return g.Compile(ctx,
		compose.WithCheckPointStore(einostore.Store{}),
		compose.WithInterruptBeforeNodes([]string{"review", "publish"}))
}
