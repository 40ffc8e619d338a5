package suite

import (
	"github.com/fencepost/fencepost/faults/internal/check"
	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/faults/internal/rig"
)

// fault is a row of the table: something that goes wrong, and what is promised
// while it does.
type fault struct {
	name, what string
	promises   check.Promises
	layout     rig.Layout
	replicas   int  // Options.Replicas, of leases and of the Redis store
	twoMasters bool // both grant leases for a second or two, which a lease must outlast
	updates    bool // workers take the aimed names mostly by Update, and in cohorts
	counter    bool // with TokensCounter, under which only its block keeps a successor above a cohort
	once       bool // it uses up its rig, or takes many seconds

	// inject returns once the fault has been seen to bite, and is over. Recovery
	// is counted from the time that it returns: the end of a fault that lasts,
	// and otherwise the blow itself.
	inject func(*round) (history.Time, error)
}

const (
	// When a server loses data and stays the same server, or its clock jumps forward, two holders can overlap.
	overlap = check.All &^ check.Exclusion
	// A fence that is kept in Redis is lost with the rest.
	unfenced = check.All &^ check.Fencing
	amnesia  = overlap & unfenced
)

var (
	durable        = rig.Layout{Redis: rig.Durable}
	shifted        = rig.Layout{Redis: rig.Shifted}
	pair           = rig.Layout{Redis: rig.Pair}
	sharded        = rig.Layout{Redis: rig.Sharded}
	sentinel       = rig.Layout{Redis: rig.Sentinel}
	cluster        = rig.Layout{Redis: rig.Cluster}
	steadySentinel = rig.Layout{Redis: rig.Sentinel, Steady: true}
	steadyCluster  = rig.Layout{Redis: rig.Cluster, Steady: true}
	postgres       = rig.Layout{Postgres: true}
	protected      = rig.Layout{Postgres: true, OwnTables: true}
	streaming      = rig.Layout{Postgres: true, OwnTables: true, Streams: true}
)

// catalog is the table. A round checks its row's promises, and no others.
var catalog = []fault{
	{name: "stop-holder", what: "SIGSTOP of a holder, past its lease", promises: check.All, inject: stopHolder},
	{name: "kill-holder", what: "SIGKILL of a holder", promises: check.All, inject: killHolder},
	{name: "kill-waiter", what: "SIGKILL of a waiter", promises: check.All, inject: killWaiter},

	{name: "delay", what: "Network delay of up to a TTL", promises: check.All, inject: delay},
	{name: "lose-requests", what: "Black hole for requests", promises: check.All, inject: loseRequests},
	{name: "lose-replies", what: "Black hole for replies", promises: check.All, inject: loseReplies},
	{name: "fade", what: "Replies delayed, then a black hole both ways", promises: check.All, inject: fade},
	{name: "drop-reply", what: "Reply lost after the script ran", promises: check.All, inject: dropReply},
	{name: "late-request", what: "Request delivered after the lease has moved on", promises: check.All, inject: lateRequest},
	{name: "repeat-request", what: "Request delivered twice, at once or later", promises: check.All, inject: repeatRequest},
	{name: "cut-subscription", what: "Subscription cut, again and again", promises: check.All, inject: cutSubscription},
	{name: "deaf-subscription", what: "Black hole for the subscription alone", promises: check.All, inject: deafSubscription},
	{name: "mixed", what: "A frozen worker, then a killed one, under delay, lost replies and `SCRIPT FLUSH`", promises: check.All, inject: mixed},

	{name: "restart-durable", what: "Redis killed and restarted, with `appendfsync always`", promises: check.All, layout: durable, once: true, inject: restartDurable},
	{name: "restart-empty", what: "Redis killed and restarted, without persistence", promises: unfenced, inject: restartEmpty},
	{name: "restart-snapshot", what: "Redis killed and restarted from an old snapshot", promises: unfenced, once: true, inject: restartFromSnapshot},
	{name: "flush", what: "`FLUSHALL`", promises: amnesia, inject: flush},
	{name: "script-flush", what: "`SCRIPT FLUSH`", promises: check.All, inject: scriptFlush},
	{name: "freeze-redis", what: "SIGSTOP of Redis, past every lease", promises: check.All, inject: freezeRedis},
	{name: "maxmemory", what: "`maxmemory` reached, with `noeviction`", promises: check.All, inject: maxMemory},
	{name: "evict-volatile", what: "A cache overflows, with `volatile-ttl`", promises: check.All, once: true, inject: evictVolatile},
	{name: "evict-any-key", what: "A cache overflows, with `allkeys-random`", promises: unfenced, once: true, inject: evictAnyKey},
	{name: "clock-back", what: "Redis's clock steps back by 1 or 2 s", promises: check.All, layout: shifted, inject: clockBack},
	{name: "clock-forward", what: "Redis's clock steps forward by 1 s to 1 h", promises: overlap, layout: shifted, inject: clockForward},

	{name: "sentinel-acked", what: "Sentinel master killed, with `Replicas: 1`", promises: check.All, layout: sentinel, replicas: 1, once: true, inject: killMaster},
	{name: "sentinel-lagging", what: "Sentinel failover to a lagging replica", promises: check.All, layout: sentinel, once: true, inject: lagAndKill},
	{name: "sentinel-lagging-acked", what: "Sentinel failover to a lagging replica, with `Replicas: 1`", promises: check.All, layout: sentinel, replicas: 1, once: true, inject: lagAndKillUnacknowledged},
	{name: "sentinel-frozen-acked", what: "Sentinel master frozen, replaced and woken, with `Replicas: 1`", promises: check.All, layout: sentinel, replicas: 1, once: true, inject: freezeMaster},
	{name: "sentinel-planned", what: "`SENTINEL FAILOVER`", promises: check.All, layout: steadySentinel, twoMasters: true, once: true, inject: planFailover},
	{name: "cluster-acked", what: "Cluster master killed, with `Replicas: 1`", promises: check.All, layout: cluster, replicas: 1, once: true, inject: killMaster},
	{name: "cluster-lagging", what: "Cluster failover to a lagging replica", promises: check.All, layout: cluster, once: true, inject: lagAndKill},
	{name: "cluster-lagging-acked", what: "Cluster failover to a lagging replica, with `Replicas: 1`", promises: check.All, layout: cluster, replicas: 1, once: true, inject: lagAndKillUnacknowledged},
	{name: "cluster-frozen-acked", what: "Cluster master frozen, replaced and woken, with `Replicas: 1`", promises: check.All, layout: cluster, replicas: 1, once: true, inject: freezeMaster},
	{name: "migrate", what: "Slot migration under load", promises: check.All, layout: steadyCluster, inject: migrate},

	{name: "demoted-master", what: "Master demoted behind one address, with its connections left open", promises: check.All, layout: pair, inject: demote},
	{name: "replica-restart", what: "A replica killed and restarted empty", promises: check.All, layout: pair, once: true, inject: restartReplica},
	{name: "sharding-proxy", what: "Behind a sharding proxy: SIGSTOP of a holder", promises: check.All, layout: sharded, inject: stopHolder},
	{name: "proxy-errors", what: "A proxy's own errors, in place of replies and then for every request", promises: check.All, inject: proxyErrors},

	{name: "pg-stop-holder", what: "Checkpoints in PostgreSQL: SIGSTOP of a holder", promises: check.All, layout: postgres, inject: stopHolder},
	{name: "pg-flush", what: "Checkpoints in PostgreSQL: `FLUSHALL`", promises: overlap, layout: postgres, inject: flush},
	{name: "pg-restart-empty", what: "Checkpoints in PostgreSQL: Redis killed, without persistence", promises: check.All, layout: postgres, once: true, inject: restartEmpty},
	{name: "pg-failover", what: "Checkpoints in PostgreSQL: Sentinel failover to a lagging replica", promises: check.All, layout: rig.Layout{Redis: rig.Sentinel, Postgres: true}, once: true, inject: lagAndKill},
	{name: "pg-cut-commit", what: "Checkpoints in PostgreSQL: connections cut in mid-commit", promises: check.All, layout: postgres, inject: cutCommit},

	{name: "protected-stop-holder", what: "Protected tables: SIGSTOP of a holder", promises: check.All, layout: protected, inject: stopHolder},
	{name: "protected-stop-statement", what: "Protected tables: SIGSTOP of a holder in mid-statement", promises: check.All, layout: streaming, inject: stopInStatement},
	{name: "protected-flush", what: "Protected tables: `FLUSHALL`", promises: overlap, layout: protected, inject: flush},

	{name: "kinds-stop-holder", what: "Every kind of lease: SIGSTOP of a holder", promises: check.AllKinds, inject: stopHolder},
	{name: "kinds-kill-holder", what: "Every kind of lease: SIGKILL of a holder", promises: check.AllKinds, inject: killHolder},
	{name: "kinds-lose-replies", what: "Every kind of lease: black hole for replies", promises: check.AllKinds, inject: loseReplies},
	{name: "kinds-sentinel-acked", what: "Every kind of lease: Sentinel failover to a lagging replica, with `Replicas: 1`", promises: check.AllKinds, layout: sentinel, replicas: 1, once: true, inject: lagAndKillUnacknowledged},
	{name: "kinds-cluster-acked", what: "Every kind of lease: Cluster master killed, with `Replicas: 1`", promises: check.AllKinds, layout: cluster, replicas: 1, once: true, inject: killMaster},

	{name: "update-stop-holder", what: "`Update` in cohorts: SIGSTOP of a holder", promises: check.All, updates: true, inject: stopHolder},
	{name: "update-kill-holder", what: "`Update` in cohorts: SIGKILL of a holder, with `TokensCounter`", promises: check.All, updates: true, counter: true, inject: killHolder},
	{name: "update-lose-replies", what: "`Update` in cohorts: black hole for replies", promises: check.All, updates: true, inject: loseReplies},
	{name: "update-drop-reply", what: "`Update` in cohorts: reply lost after the script ran", promises: check.All, updates: true, inject: dropReply},
	{name: "update-repeat-request", what: "`Update` in cohorts: request delivered twice", promises: check.All, updates: true, inject: repeatRequest},
	{name: "update-restart-durable", what: "`Update` in cohorts: Redis restarted, with `appendfsync always`", promises: check.All, layout: durable, updates: true, once: true, inject: restartDurable},
	{name: "update-pg-restart-empty", what: "`Update` in cohorts, on PostgreSQL: Redis killed, without persistence", promises: check.All, layout: postgres, updates: true, once: true, inject: restartEmpty},
	{name: "update-sentinel-lagging", what: "`Update` in cohorts: Sentinel failover to a lagging replica", promises: check.All, layout: sentinel, updates: true, once: true, inject: lagAndKill},
	{name: "update-cluster-acked", what: "`Update` in cohorts: Cluster master killed, with `Replicas: 1`", promises: check.All, layout: cluster, replicas: 1, updates: true, once: true, inject: killMaster},
}

// losesUnacknowledged reports whether a master can fail with writes that were still waiting for its replicas.
func (f fault) losesUnacknowledged() bool {
	return !f.layout.Postgres && (f.layout.Redis == rig.Sentinel || f.layout == cluster)
}

// everyKind reports whether the row's workers take more than plain exclusive leases.
func (f fault) everyKind() bool { return f.promises == check.AllKinds }
