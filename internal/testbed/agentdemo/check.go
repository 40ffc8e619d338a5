package agentdemo

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fencepost/fencepost/redislease/fleet"
)

// check reads in Redis that each thread got to its end, with one checkpoint for
// each step and one side effect for each step that has one.
func (d *demo) check(ctx context.Context, names []string) error {
	d.heard = slices.Collect(strings.Lines(d.timeline.String()))
	steps, wantEffects := 0, []string{}
	for _, name := range names {
		got, err := d.store.Get(ctx, name)
		if err != nil {
			return err
		}
		var state struct {
			Next string
			Path []string
		}
		next := "end"
		if slices.Contains(d.saying(cancelled), name) {
			next = "draft" // the cancel came during the refund, so that step is the last
		}
		if json.Unmarshal(got.Data, &state) != nil || state.Next != next {
			return fmt.Errorf("%s ended as %s", name, got.Data)
		}
		if got.Version != int64(len(state.Path)) {
			return fmt.Errorf("%s has %d checkpoints for %d steps", name, got.Version, len(state.Path))
		}
		for i, node := range state.Path {
			if steps++; node == "refund" || node == "send" {
				wantEffects = append(wantEffects, fmt.Sprintf("%s/%d/%s", name, i+1, node))
			}
		}
	}

	effects, err := d.Redis.HKeys(ctx, d.effects()).Result()
	if err != nil {
		return err
	}
	slices.Sort(effects)
	if slices.Sort(wantEffects); !slices.Equal(effects, wantEffects) {
		return fmt.Errorf("the side effects were %q, and should be %q", effects, wantEffects)
	}
	stats, err := d.threads.Stats(ctx)
	if err != nil {
		return err
	}
	if stats != (fleet.Stats{}) {
		return fmt.Errorf("the fleet still has names: %+v", stats)
	}
	for text, least := range map[string]int{tookOver: 2, resumed: 2, repeated: 2, stopped: 1} {
		if n := len(d.saying(text)); n < least*d.Concurrency {
			return fmt.Errorf("%d threads had the line %q, and %d should", n, text, least*d.Concurrency)
		}
	}
	if threads := d.saying(failed); len(threads) > 0 {
		return fmt.Errorf("something went wrong in %q: see the timeline", threads)
	}

	fmt.Fprintf(d.out, "\nOK: %d threads have the right final state, after %d takeovers.\n", len(names), len(d.saying(tookOver)))
	fmt.Fprintf(d.out, "Each of %d steps was committed once, each of %d side effects happened once, and %d stale writes were refused.\n",
		steps, len(effects), len(d.saying(refused)))
	return nil
}

// cleanUp deletes this run's keys, whose prefix is random and has no glob characters.
func (d *demo) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for cursor := uint64(0); ; {
		keys, next, err := d.Redis.Scan(ctx, cursor, d.Prefix+":*", 1000).Result()
		if len(keys) > 0 {
			err = d.Redis.Del(ctx, keys...).Err()
		}
		if err != nil {
			fmt.Fprintf(d.out, "Some keys that start with %s: could not be deleted: %v\n", d.Prefix, err)
			return
		}
		if cursor = next; cursor == 0 {
			return
		}
	}
}
