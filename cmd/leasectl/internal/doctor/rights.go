package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/redislease"
)

func (p Patient) connection(ctx context.Context) Finding {
	err := p.Redis.Ping(ctx).Err()
	switch {
	case err == nil, redis.IsPermissionError(err):
	case redis.IsAuthError(err):
		return finding(Fail, err.Error(), "Check redis.username and redis.password; 'leasectl config' shows where they come from.")
	case errors.Is(err, io.EOF):
		return finding(Fail, "the server hung up: "+err.Error(), "Check whether it wants TLS. A proxy that hangs up on HELLO, as twemproxy does, cannot be used.")
	default:
		return finding(Fail, err.Error(), "Check the address and TLS settings; 'leasectl config' shows where they come from.")
	}
	fields, _ := readInfo(ctx, p.Redis, "server")                         // it may be denied
	switch mode := cmp.Or(fields["redis_mode"], fields["server_mode"]); { // the second is Valkey's
	case mode == "cluster" && !p.clustered():
		return finding(Fail, "this is one node of a Cluster", "Set redis.cluster: true.")
	case mode == "sentinel":
		return finding(Fail, "this is a Sentinel", "List the Sentinels in redis.addrs, and set redis.master_name.")
	}
	return finding(OK, "Redis answers", "")
}

func probeName() string { return "leasectl-doctor/" + rand.Text() }

// leases runs the real scripts, since only that shows whether every command in them is allowed.
func (p Patient) leases(ctx context.Context) Finding {
	if err := p.tryLease(ctx, 0); err != nil {
		return p.scriptFault(err)
	}
	return finding(OK, "the scripts can grant, renew and release", "")
}

func (p Patient) tryLease(ctx context.Context, replicas int) error {
	client, err := redislease.New(p.Redis, redislease.Options{
		Prefix: p.Lease.Prefix, Replicas: replicas, AllowEviction: p.Lease.AllowEviction, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer client.Close()
	return client.TryDo(ctx, probeName(), func(ctx context.Context, lease *redislease.Lease) error {
		if err := lease.Renew(ctx); err != nil {
			return err
		}
		return lease.Release(ctx)
	})
}

func (p Patient) checkpoints(ctx context.Context) Finding {
	store, name, err := p.tryFence(ctx, fencedstore.Options{AllowEviction: true})
	if err != nil {
		return p.scriptFault(err)
	}
	version, err := store.Put(ctx, fencedstore.Write{Name: name, Token: trialToken, Data: []byte("probe")})
	if err != nil {
		return p.scriptFault(err)
	}
	if _, err := store.Get(ctx, name); err != nil {
		return p.scriptFault(err)
	}
	if _, err := store.Delete(ctx, fencedstore.Write{Name: name, Token: trialToken, Expect: version}); err != nil {
		return p.scriptFault(err)
	}
	return finding(OK, "the scripts can fence, save, read and delete", "")
}

func (p Patient) scriptFault(err error) Finding {
	advice := ""
	switch text := err.Error(); {
	case strings.Contains(text, "NOPERM"), strings.Contains(text, "can't run this command"), strings.Contains(text, "ACL"):
		advice = fmt.Sprintf("Let this user run scripts on the keys ~%s:*; docs/redis.md has the ACL rule.", p.Lease.Prefix)
	case strings.Contains(text, "OOM"):
		advice = "Redis is at maxmemory: raise it, or free some."
	case strings.Contains(text, "READONLY"):
		advice = "This is a replica: connect to the master."
	}
	return finding(Fail, err.Error(), advice)
}

func (p Patient) channels(ctx context.Context) Finding {
	channel := keys.Channel(p.Lease.Prefix, "doctor-"+rand.Text())
	subscription := p.Redis.Subscribe(ctx, channel)
	defer subscription.Close()
	_, err := subscription.Receive(ctx)
	if err == nil {
		err = p.Redis.Publish(ctx, channel, "probe").Err()
	}
	if err == nil {
		_, err = subscription.ReceiveMessage(ctx)
	}
	if err != nil {
		return finding(Warn, fmt.Sprintf("no Pub/Sub, so a hand-off takes up to a second: %v", err),
			fmt.Sprintf("Give this user +subscribe +publish &%s*", keys.Channel(p.Lease.Prefix, "")))
	}
	return p.shardChannels(ctx, channel)
}

// shardChannels tries what a hand-off uses on a Cluster, from Redis 7.
func (p Patient) shardChannels(ctx context.Context, channel string) Finding {
	var err error
	if p.clustered() {
		subscription := p.Redis.SSubscribe(ctx, channel)
		defer subscription.Close()
		if _, err = subscription.Receive(ctx); err == nil {
			err = p.Redis.SPublish(ctx, channel, "probe").Err()
		}
	}
	switch {
	case redis.IsPermissionError(err):
		return finding(Warn, fmt.Sprintf("no shard channels, so each hand-off is copied to every node: %v", err), "Give this user +spublish +ssubscribe +sunsubscribe.")
	case err != nil && !refused(err):
		return unanswered("SSUBSCRIBE", err)
	}
	return finding(OK, "a message that is published arrives", "")
}
