package main

import (
	"context"

	"github.com/cloudwego/eino/compose"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/einostore"
	"github.com/fencepost/fencepost/redislease"
)

// A worker runs threads of one graph. Workers share only Redis and the database.
type worker struct {
	leases *redislease.Client
	store  fencedstore.Store
	graph  compose.Runnable[string, string]
}

// run takes the thread's lease and runs its graph to the end, from wherever it
// last stopped. At each interrupt the checkpoint is saved, and run calls approve.
func (k *worker) run(ctx context.Context, thread, input string, approve func(context.Context) error) (output string, err error) {
	err = k.leases.Do(ctx, thread, func(ctx context.Context, lease *redislease.Lease) error {
		w, err := fencedstore.Open(ctx, k.store, lease)
		if err != nil {
			return err
		}
		ctx = einostore.WithWriter(ctx, w)
		for {
			output, err = k.graph.Invoke(ctx, input, compose.WithCheckPointID(thread))
			if _, interrupted := compose.ExtractInterruptInfo(err); !interrupted {
				return err
			}
			if err := approve(ctx); err != nil {
				return err
			}
		}
	})
	return output, err
}
