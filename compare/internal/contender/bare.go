package contender

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/pause"
)

var compareAndDelete = redis.NewScript(
	`if redis.call("GET", KEYS[1]) == ARGV[1] then return redis.call("DEL", KEYS[1]) end return 0`)

type bareClient struct {
	conn
	ttl time.Duration
}

func bareOn(via transport) func(string, time.Duration) (Client, error) {
	return func(addr string, ttl time.Duration) (Client, error) {
		c, err := connect(addr, via)
		return bareClient{c, cmp.Or(ttl, defaultTTL)}, err
	}
}

func (c bareClient) Mutex(context.Context) (Mutex, error) {
	return &bareMutex{bareClient: c, keys: make([]string, 1), id: rand.Text()}, nil
}

type bareMutex struct {
	bareClient
	keys      []string
	id, value string
	grants    int
}

func (m *bareMutex) Lock(ctx context.Context, name string) error {
	m.keys[0] = name
	m.grants++
	m.value = m.id + strconv.Itoa(m.grants)
	for {
		err := m.rdb.Do(ctx, "SET", m.keys[0], m.value, "NX", "PX", m.ttl.Milliseconds()).Err()
		if !errors.Is(err, redis.Nil) {
			return err
		}
		if !pause.For(ctx, time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (m *bareMutex) Unlock(ctx context.Context) error {
	deleted, err := compareAndDelete.Run(ctx, m.rdb, m.keys, m.value).Int()
	if err == nil && deleted == 0 {
		return errNotHeld
	}
	return err
}

type setStore struct{ conn }

func setOn(via transport) func(string) (Store, error) {
	return func(addr string) (Store, error) {
		c, err := connect(addr, via)
		return setStore{c}, err
	}
}

func (s setStore) Open(_ context.Context, name string) (Saver, error) {
	return setSaver{s.conn, name}, nil
}

type setSaver struct {
	conn
	key string
}

func (s setSaver) Save(ctx context.Context, data []byte) error { return s.set(ctx, s.key, data) }

func (s setSaver) Load(ctx context.Context) ([]byte, error) { return s.get(ctx, s.key) }
