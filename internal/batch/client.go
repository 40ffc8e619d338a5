package batch

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/nilcheck"
)

// What can be known of a go-redis client without asking its server.

// serverClient is a client of one address, or of the master that Sentinel names.
type serverClient interface{ Options() *redis.Options }

func checkClient(rdb redis.UniversalClient, replicas int) error {
	if nilcheck.IsNil(rdb) || nilcheck.IsNil(unwrap(rdb)) {
		return errors.New("the Redis client is nil")
	}
	switch unwrap(rdb).(type) {
	case interface{ SetAddrs(map[string]string) }:
		return errors.New("a redis.Ring moves keys between shards when one is down, which makes two holders: use one server, Sentinel or Cluster")
	case *redis.MultiDBClient:
		return errors.New("a redis.MultiDBClient switches between separate databases, which makes two holders: use one server, Sentinel or Cluster")
	}
	switch rdb.(type) {
	case *redis.AutoPipeliner:
		return errors.New("a redis.AutoPipeliner hides its topology, and calls are batched already: pass the client that it was made from")
	case clusterClient, serverClient:
		return nil
	}
	if replicas > 0 {
		return fmt.Errorf("replica acknowledgement must reach a key's master, which a %T hides: pass a *redis.Client or *redis.ClusterClient", rdb)
	}
	return nil
}

// unwrap returns the client that a user's wrapper embeds, to learn about it.
// Calls still go through the wrapper.
func unwrap(rdb redis.UniversalClient) redis.UniversalClient {
	v := reflect.Indirect(reflect.ValueOf(rdb))
	if v.Kind() != reflect.Struct || v.Type().PkgPath() == reflect.TypeFor[redis.Client]().PkgPath() {
		return rdb
	}
	for i := range v.NumField() {
		field := v.Type().Field(i)
		if field.Anonymous && field.IsExported() && field.Type.Implements(reflect.TypeFor[redis.UniversalClient]()) {
			inner, _ := reflect.TypeAssert[redis.UniversalClient](v.Field(i))
			return unwrap(inner)
		}
	}
	return rdb
}

// optionsOf returns nil unless rdb is seen to be a serverClient.
func optionsOf(rdb redis.UniversalClient) *redis.Options {
	if server, ok := unwrap(rdb).(serverClient); ok {
		return server.Options()
	}
	return nil
}

// explainCredentials marks an error that came from the client's credentials provider.
// go-redis passes that on bare, so this asks the provider again.
func explainCredentials(rdb redis.UniversalClient, err error) error {
	o := optionsOf(rdb)
	if o == nil || o.CredentialsProviderContext == nil || isReply(err) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), defaultPatience)
	defer cancel()
	if _, _, again := o.CredentialsProviderContext(ctx); again != nil && again.Error() == err.Error() {
		return fmt.Errorf("%w: %w", errNoCredentials, err)
	}
	return err
}

// pools is the state of a client's connection pools.
type pools struct {
	idle         int
	spare        int // of those, in the pool that a flight tries first
	dials, stale uint32
}

// changes moves whenever a connection is made or found dead, before anything is sent on the new one.
func (p pools) changes() uint32 { return p.dials + p.stale }

func poolsOf(rdb redis.UniversalClient) pools {
	s := rdb.PoolStats()
	p := pools{int(s.IdleConns), int(s.IdleConns), s.Misses, s.StaleConns}
	if s := s.PipelineStats; s != nil {
		p = pools{p.idle + int(s.IdleConns), int(s.IdleConns), p.dials + s.Misses, p.stale + s.StaleConns}
	}
	return p
}
