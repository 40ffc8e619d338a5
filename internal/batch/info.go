package batch

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/reply"
	"github.com/fencepost/fencepost/lua"
)

var infoSource = lua.Script("probe/info")

// errNoInfo marks an answer that tells nothing of the server, and will not next time either.
var errNoInfo = errors.New("INFO tells nothing of the server")

// info is what one look at a server found.
type info struct {
	sent, received time.Time
	changes        uint32 // of the pools, when it was sent
	landed         int64  // see memory.landed

	clock                  int64 // in Unix microseconds
	runID, replID, replID2 string
	young, master          bool
	shardChannels          bool
	offset                 int64
	replicas               []replicaInfo
	used, limit            int64
	pinning                bool // see memory.go
	policy                 string
}

// look is the command that asks for an info.
type look struct {
	*command
	node *Node
	info info
}

func (n *Node) newLook() *look {
	l := &look{node: n, info: info{sent: time.Now(), landed: n.landed.Load()}}
	keyCount := 1
	if n.batcher.cluster != nil { // any key might be another node's
		keyCount = 0
	}
	l.command = &command{Cmd: redis.NewCmd(context.Background(), "eval", infoSource, keyCount, n.batcher.opts.Probe.key("info"), stamp{l})}
	return l
}

// stamp is an empty argument that notes the pools' state as go-redis writes it, and
// so after any connection that was made for this very look.
type stamp struct{ look *look }

func (s stamp) MarshalBinary() ([]byte, error) {
	s.look.info.changes = poolsOf(s.look.node.rdb).changes()
	return nil, nil
}

func (stamp) String() string { return "" }

// send gives the look a round trip of its own.
func (l *look) send(rdb redis.UniversalClient) error {
	ctx, pipe := context.Background(), rdb.Pipeline()
	_ = pipe.Process(ctx, l.command) // only queues it
	_, err := pipe.Exec(ctx)
	return err
}

// read returns the look's result, once its pipeline has ended with execErr.
func (l *look) read(execErr error) (*info, error) {
	value, err := l.Result()
	if err == nil && value == nil {
		err = execErr
	}
	if err != nil {
		return nil, err
	}
	if why, refused := value.(string); refused {
		return nil, fmt.Errorf("%w: %w", errNoInfo, newScriptError(why))
	}
	r, fields := reply.Read(value), map[string]string{}
	in := &l.info
	in.received, in.clock = time.Now(), r.Int()*1e6+r.Int()
	for r.More() {
		for line := range strings.Lines(r.Text()) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
			fields[name] = value
		}
	}
	in.parse(fields)
	if in.runID == "" || in.replID == "" {
		return nil, errNoInfo
	}
	return in, nil
}

func (in *info) parse(fields map[string]string) {
	in.runID, in.replID, in.master = fields["run_id"], fields["master_replid"], fields["role"] == "master"
	if id := fields["master_replid2"]; strings.Trim(id, "0") != "" { // zeros mean none
		in.replID2 = id
	}
	in.young = time.Duration(number(fields["uptime_in_seconds"]))*time.Second <= Settling // it counts whole seconds
	major, _, _ := strings.Cut(fields["redis_version"], ".")
	in.shardChannels = number(major) >= 7 && (fields["redis_mode"] == "cluster" || fields["server_mode"] == "cluster")
	in.offset, in.policy = number(fields["master_repl_offset"]), fields["maxmemory_policy"]
	in.used, in.limit = number(fields["used_memory"])-number(fields["mem_not_counted_for_evict"]), number(fields["maxmemory"])
	for i := 0; fields["slave"+strconv.Itoa(i)] != ""; i++ {
		in.replicas = append(in.replicas, parseReplica(fields["slave"+strconv.Itoa(i)]))
	}
}

// number takes a missing field for 0.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
