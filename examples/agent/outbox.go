package main

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// outbox stands in for a payment or mail service that honours idempotency keys:
// it acts on the first request with each key, and on no other.
type outbox struct {
	rdb *redis.Client
	key string
}

func newOutbox(rdb *redis.Client, prefix string) outbox {
	return outbox{rdb: rdb, key: prefix + ":outbox"}
}

func (o outbox) send(ctx context.Context, key, effect string) (repeat bool, err error) {
	first, err := o.rdb.HSetNX(ctx, o.key, key, effect).Result()
	return !first, err
}

// done returns every effect that has happened, by its key.
func (o outbox) done(ctx context.Context) (map[string]string, error) {
	return o.rdb.HGetAll(ctx, o.key).Result()
}
