package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/lua"
)

// A server is one master under examination.
type server struct {
	Patient
	rdb redis.UniversalClient
}

func (p Patient) examineServer(ctx context.Context, rdb redis.UniversalClient) []Finding {
	s := server{p, rdb}
	watch := p.check(ctx, "watch", s.watch)
	eviction := func(_ context.Context, fields info) Finding { return s.eviction(fields, watch.Verdict == OK) }
	return []Finding{
		p.check(ctx, "version", s.fromInfo("server", "redis_version", version)),
		watch,
		p.check(ctx, "eviction", s.fromInfo("memory", "maxmemory_policy", eviction)),
		p.check(ctx, "persistence", s.fromInfo("persistence", "aof_enabled", s.persistence)),
		p.check(ctx, "replicas", s.fromInfo("replication", "role", s.replicas)),
		p.check(ctx, "clock", s.clock),
		p.check(ctx, "latency", s.latency),
	}
}

func (s server) answers(ctx context.Context) Finding {
	if err := s.rdb.Ping(ctx).Err(); err != nil && !refused(err) {
		return finding(Fail, err.Error(), "The names in this master's slots cannot be used until it is back, or replaced.")
	}
	return finding(OK, "Redis answers", "")
}

// watch runs the script by which a client tells one server from another.
func (s server) watch(ctx context.Context) Finding {
	const blind = "clients cannot notice a restart, a failover, replicas or eviction, so each can make two holders or lose writes: "
	const advice = "Give this user +info. Where the service or proxy hides it, keep checkpoints in sqlstore."
	var route []string
	if !s.clustered() { // where any key might be another node's
		if errors.Is(batch.Probe{Prefix: s.Lease.Prefix}.Run(ctx, s.rdb), batch.ErrSharded) {
			return finding(Warn, blind+"this address leads to several servers", "Use one server, Sentinel or a Cluster client, or keep checkpoints in sqlstore.")
		}
		route = []string{keys.New(s.Lease.Prefix, "probe").Key("info")}
	}
	reply, err := s.rdb.Eval(ctx, lua.Script("probe/info"), route, "").Result()
	if err != nil {
		return unanswered("EVAL", err)
	}
	if why, denied := reply.(string); denied {
		return finding(Warn, blind+"a script cannot call INFO: "+why, advice)
	}
	if text := fmt.Sprint(reply); !strings.Contains(text, "run_id:") || !strings.Contains(text, "master_replid:") {
		return finding(Warn, blind+"INFO has no run_id or master_replid", advice)
	}
	return finding(OK, "clients can notice a restart, a failover, replicas and eviction", "")
}

type info map[string]string

func readInfo(ctx context.Context, rdb redis.UniversalClient, section string) (info, error) {
	text, err := rdb.Info(ctx, section).Result()
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, err
}

// fromInfo makes a check of a section of INFO, which managed services allow more often than CONFIG.
func (s server) fromInfo(section, needed string, judge func(context.Context, info) Finding) func(context.Context) Finding {
	return func(ctx context.Context) Finding {
		fields, err := readInfo(ctx, s.rdb, section)
		if err != nil {
			return unanswered("INFO "+section, err)
		}
		if fields[needed] == "" {
			return finding(Unchecked, "could not check: INFO has no "+needed, "")
		}
		return judge(ctx, fields)
	}
}

func version(_ context.Context, fields info) Finding {
	if valkey := fields["valkey_version"]; valkey != "" {
		return finding(OK, "Valkey "+valkey, "")
	}
	if garnet := fields["garnet_version"]; garnet != "" {
		return finding(Warn, "Garnet "+garnet+" runs scripts atomically only with LuaTransactionMode, which is off by default: without it two grants can interleave",
			"Make sure that it is started with --lua --lua-transaction-mode, since doctor cannot tell.")
	}
	if kvrocks := fields["kvrocks_version"]; kvrocks != "" { // whose redis_version says nothing of its scripts
		return finding(OK, "Kvrocks "+kvrocks+", which the checks of leases and checkpoints judge", "")
	}
	name := "Redis " + fields["redis_version"]
	var major, minor int
	if _, err := fmt.Sscanf(fields["redis_version"], "%d.%d", &major, &minor); err != nil {
		return finding(Unchecked, "could not check: the version is "+name, "")
	}
	switch {
	case major < 5:
		return finding(Fail, name+" does not let a script read the clock and then write", "Upgrade to Redis 7 or later.")
	case major < 6 || major == 6 && minor < 2:
		return finding(Warn, name+" is older than any that fencepost is tested on", "Upgrade to Redis 7 or later.")
	}
	return finding(OK, name, "")
}

func (s server) eviction(fields info, watched bool) Finding {
	const advice = "Set maxmemory-policy to noeviction, or use a Redis that is not a cache."
	policy := fields["maxmemory_policy"]
	is := "maxmemory-policy is " + policy
	limit, _ := strconv.ParseFloat(fields["maxmemory"], 64)
	used, _ := strconv.ParseFloat(fields["used_memory"], 64)
	switch {
	case policy == "noeviction" && limit > 0 && used > 0.9*limit:
		return finding(Warn, fmt.Sprintf("%.0f%% of maxmemory is used; at the limit, grants and saves are refused", 100*used/limit), "Raise maxmemory.")
	case policy == "noeviction":
		return finding(OK, is, "")
	case fields["maxmemory"] == "0":
		return finding(Warn, is+", which can evict leases and fences once maxmemory is set", advice)
	case s.Lease.AllowEviction:
		return finding(Warn, is+", which can evict leases and fences, and redis.allow_eviction accepts that", advice)
	case !watched:
		return finding(Fail, is+", which can evict live leases and fences, and clients cannot see it coming", advice)
	case strings.HasPrefix(policy, "volatile") && (s.Store.KeepFor == 0 || s.Store.KeepFor == fencedstore.Forever):
		return finding(Warn, is+": from 80% of maxmemory clients keep live leases from eviction, unless memory fills within a second", advice)
	}
	return finding(Fail, is+": from 80% of maxmemory clients refuse to add what it could evict, but others' writes can still evict it", advice)
}

func (s server) persistence(ctx context.Context, fields info) Finding {
	const advice = "Set appendonly yes and appendfsync always, or keep checkpoints in sqlstore."
	if fields["aof_enabled"] != "1" {
		return finding(Warn, "appendonly is off: a restart loses the fences, checkpoints and fleets written since the last snapshot, if any", advice)
	}
	config, err := s.rdb.ConfigGet(ctx, "appendfsync").Result()
	switch fsync := config["appendfsync"]; {
	case err != nil && !refused(err):
		return unanswered("CONFIG GET", err)
	case fsync == "":
		return finding(Unchecked, "appendonly is on, but could not check appendfsync: Redis refuses CONFIG GET", "")
	case fsync != "always":
		return finding(Warn, "appendfsync is "+fsync+": a power cut loses the last writes", advice)
	}
	return finding(OK, "appendonly is on, with appendfsync always", "")
}

func (s server) replicas(_ context.Context, fields info) Finding {
	if fields["role"] != "master" {
		return finding(Fail, "this server is a replica", "Connect to the master, or through Sentinel.")
	}
	online := 0
	for name, value := range fields {
		if strings.HasPrefix(name, "slave") && strings.Contains(value, "state=online") {
			online++
		}
	}
	detail := fmt.Sprintf("%d online", online)
	const advice = "Unset store.replicas and fleet.replicas, so that writes wait for every replica that keeps up."
	switch least := min(cmp.Or(s.Store.Replicas, online), cmp.Or(s.Fleet.Replicas, online)); {
	case online < s.required():
		return finding(Fail, fmt.Sprintf("%s, and the settings ask for %d", detail, s.required()), "Too few can acknowledge a write: add replicas, or ask for fewer.")
	case online > 0 && (least < online || s.fleetWaitsForNone()):
		return finding(Warn, detail+", and some writes do not wait for all, so a failover can lose them", advice)
	}
	return finding(OK, detail, "")
}
