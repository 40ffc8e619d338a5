package batch

import "log/slog"

// Change is something that the watch found, and that somebody may have to act on.
type Change struct {
	Kind   ChangeKind
	Server *Server
	Detail string // a policy, or a replica's address
}

// ChangeKind says what was found. Its values are public, as a label of the metrics.
type ChangeKind string

// The kinds of change.
const (
	Replaced       ChangeKind = "replaced"         // Server is in place of another
	NearlyFull     ChangeKind = "nearly_full"      // it has reached 80% of maxmemory, and its policy evicts
	ReplicaLeftOut ChangeKind = "replica_left_out" // writes no longer wait for one
	ReplicaBack    ChangeKind = "replica_back"
)

func (b *Batcher) report(c Change) {
	n := c.Server.node
	switch c.Kind {
	case Replaced:
		b.log(slog.LevelWarn, "Redis has restarted or failed over, and may have lost data", n, slog.String("run_id", c.Server.runID))
	case NearlyFull:
		b.log(slog.LevelWarn, "Redis has reached 80% of maxmemory, and is near to evicting", n, slog.String("policy", c.Detail))
	case ReplicaLeftOut:
		b.log(slog.LevelError, "a replica is not keeping up, so writes no longer wait for it and a failover could lose them", n, slog.String("replica", c.Detail))
	case ReplicaBack:
		b.log(slog.LevelInfo, "a replica is back, and writes wait for it again", n, slog.String("replica", c.Detail))
	}
	if b.opts.OnChange != nil {
		b.opts.OnChange(c)
	}
}

func (b *Batcher) log(level slog.Level, message string, n *Node, attr slog.Attr) {
	if b.opts.Log == nil {
		return
	}
	attrs := []slog.Attr{attr}
	if o := optionsOf(n.rdb); o != nil {
		attrs = append(attrs, slog.String("redis", o.Addr))
	}
	b.opts.Log.Print(level, message, attrs...)
}
