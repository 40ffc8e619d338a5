// Package scan walks the keys of every master behind a Redis client. Its calls
// return when their context ends, which a go-redis read by default does not.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
)

// Master is one server that holds keys.
type Master struct {
	Addr   string // empty outside a Cluster
	Client redis.UniversalClient
}

// Masters returns every server that holds keys, or says why it cannot. Its
// probe for a sharding proxy uses keys under prefix.
func Masters(ctx context.Context, rdb redis.UniversalClient, prefix string) ([]Master, error) {
	return MastersBy(ctx, rdb, func() error { return batch.Probe{Prefix: prefix}.Run(ctx, rdb) })
}

// MastersBy is Masters for a caller that may know the probe's finding already.
func MastersBy(ctx context.Context, rdb redis.UniversalClient, probe func() error) ([]Master, error) {
	return pause.Within(ctx, func() ([]Master, error) {
		nodes, isCluster, err := batch.Masters(ctx, rdb)
		if !isCluster {
			if err := probe(); err != nil && !errors.Is(err, batch.ErrUnproven) {
				return nil, fmt.Errorf("cannot scan every server: %w", err)
			}
			return []Master{{Client: rdb}}, nil
		}
		if err == nil && len(nodes) == 0 {
			err = errors.New("the Cluster has no master with slots")
		}
		var masters []Master
		for _, node := range nodes {
			masters = append(masters, Master{node.Options().Addr, node})
		}
		return masters, err
	})
}

// Page looks at about count keys from a cursor, which is 0 at the start and
// again at the end. A key can be on more than one page.
func (m Master) Page(ctx context.Context, cursor uint64, pattern string, count int) (keys []string, next uint64, err error) {
	page, err := pause.Within(ctx, func() (*redis.ScanCmd, error) {
		cmd := m.Client.Scan(ctx, cursor, pattern, int64(count))
		return cmd, cmd.Err()
	})
	if err != nil {
		return nil, 0, fmt.Errorf("scan %s: %w", cmp.Or(m.Addr, "Redis"), err)
	}
	keys, next = page.Val()
	return keys, next, nil
}

// Pages yields the keys that match a pattern, a Page at a time. An error is the last item.
func (m Master) Pages(ctx context.Context, pattern string, count int) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for cursor := uint64(0); ; {
			keys, next, err := m.Page(ctx, cursor, pattern, count)
			if cursor = next; !yield(keys, err) || cursor == 0 {
				return
			}
		}
	}
}
