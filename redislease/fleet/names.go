package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/nilcheck"
	"github.com/fencepost/fencepost/internal/scan"
)

const scanCount = 1000

// Names returns the fleets under a prefix, in byte order: those that have a name
// in their set, or have had a worker in the last 30 days. An empty prefix is the
// default one. It scans every key, so it is for tools and not for hot paths.
// If a Cluster's master cannot be read, the others' fleets come with the error.
func Names(ctx context.Context, rdb redis.UniversalClient, prefix string) ([]string, error) {
	names, err := scanNames(ctx, rdb, cmp.Or(prefix, keys.DefaultPrefix))
	if err != nil {
		err = fmt.Errorf("fleet: list fleets: %w", classify(err))
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func scanNames(ctx context.Context, rdb redis.UniversalClient, prefix string) (names []string, failure error) {
	if nilcheck.IsNil(rdb) {
		return nil, invalid(errors.New("the Redis client is nil"))
	}
	if err := keys.CheckPrefix(prefix); err != nil {
		return nil, invalid(err)
	}
	masters, err := scan.Masters(ctx, rdb, prefix)
	if err != nil {
		return nil, err
	}
nextMaster:
	for _, master := range masters {
		for _, space := range []keys.Space{keys.New(prefix, namesKind), keys.New(prefix, workedKind)} {
			for found, err := range master.Pages(ctx, space.Pattern(""), scanCount) {
				if err != nil {
					failure = cmp.Or(failure, err)
					continue nextMaster
				}
				for _, key := range found {
					if name, ok := space.Name(key); ok {
						names = append(names, name)
					}
				}
			}
		}
	}
	return names, failure
}

// Worked reports whether the fleet is known to have had a worker in the last 30
// days. If it has not, its name or its prefix may be misspelt.
func (f *Fleet) Worked(ctx context.Context) (bool, error) {
	worked, err := f.set.worked(ctx)
	return worked, f.wrap("look for workers", err)
}
