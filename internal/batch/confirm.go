package batch

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
)

const confirmWait = time.Second

// confirmation is the WAIT of one round trip, and what it proves.
type confirmation struct {
	trip *trip
	wait *redis.Cmd // or nil
	late []delivery
}

type delivery struct {
	op     *Op
	result Result
}

// queue adds a WAIT to the pipeline if an operation needs one. It covers only its own connection's writes.
func (c *confirmation) queue(pipe redis.Pipeliner, ops []*Op) {
	n, most, auto := c.trip.node, 0, false
	for _, op := range ops {
		replicas, opAuto := n.batcher.replicasFor(op)
		most, auto = max(most, replicas), auto || opAuto
	}
	if auto {
		_, prompt := n.awaited()
		most = max(most, prompt)
	}
	if most > 0 {
		c.trip.waits = true
		c.wait = pipe.Do(context.Background(), "wait", most, waitMillis(n.rdb))
	}
}

// waitMillis keeps WAIT's timeout well below the client's read timeout.
func waitMillis(rdb redis.UniversalClient) int64 {
	wait := confirmWait
	if o := optionsOf(rdb); o != nil && o.ReadTimeout > 0 {
		wait = min(wait, o.ReadTimeout/2)
	}
	return max(wait.Milliseconds(), 1) // 0 would wait for ever
}

func (n *Node) awaited() (awaited, prompt int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.replicas.count(time.Now())
}

// deliver gives an operation its reply, once the replicas have it or cannot.
func (c *confirmation) deliver(op *Op, result Result) {
	replicas, auto := c.trip.node.batcher.replicasFor(op)
	if replicas > 0 {
		result.Unconfirmed = c.shortfall(replicas)
	}
	if auto && result.Unconfirmed == nil && !c.isEnough() {
		c.late = append(c.late, delivery{op, result})
		return
	}
	op.Done(result)
}

// shortfall is why a given number of replicas are not known to have the writes.
func (c *confirmation) shortfall(replicas int) error {
	got, err := c.wait.Int()
	if spread := c.trip.node.spread; err == nil && spread != nil {
		err = spread.vouchForWait()
	}
	switch {
	case err != nil:
		return fmt.Errorf("waiting for replicas: %w", err)
	case got < replicas:
		return fmt.Errorf("too few replicas acknowledged: %d of %d", got, replicas)
	}
	return nil
}

// isEnough reports whether the WAIT has done all that the server can.
func (c *confirmation) isEnough() bool {
	n, got := c.trip.node, 0
	if c.wait != nil {
		var err error
		if got, err = c.wait.Int(); err != nil && isReply(err) && refused.MatchString(err.Error()) {
			n.refuseWait(err)
		}
	}
	awaited, _ := n.awaited()
	if awaited > 0 && n.spread != nil && n.spread.sharded(c.trip.server.found) {
		n.learn(nil, errShardedInfo)
		return true
	}
	return got >= awaited && !c.trip.server.Replaced()
}

// finish goes on waiting for the replicas that WAIT did not hear from, without holding up the lane.
func (c *confirmation) finish() {
	if len(c.late) == 0 {
		return
	}
	late := c.late
	c.trip.node.awaitReplicas(c.trip.server, func(err error) {
		for _, d := range late {
			d.result.Unconfirmed = err
			d.op.Done(d.result)
		}
	})
}

func (n *Node) refuseWait(why error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.replicas.refused.IsZero() {
		n.batcher.log(slog.LevelWarn, "Redis refuses WAIT, so writes do not wait for its replicas and a failover could lose them", n, slog.Any("error", why))
	}
	n.replicas.refused = time.Now()
}
