package contender

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	redsyncrueidis "github.com/go-redsync/redsync/v4/redis/rueidis"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
	"github.com/redis/rueidis/rueidislock"
)

// backend is what a lock library leaves to the Redis client beneath it.
type backend interface {
	plainData
	FreeIn(ctx context.Context, name string) (time.Duration, error)
	Close() error
}

type redsyncClient struct {
	backend
	sync *redsync.Redsync
	opts []redsync.Option
}

// redsyncOn leaves redsync's own delay of 50 to 250 ms when retry is zero.
func redsyncOn(via transport, retry time.Duration) func(string, time.Duration) (Client, error) {
	return func(addr string, ttl time.Duration) (Client, error) {
		c, err := connect(addr, via)
		if err != nil {
			return nil, err
		}
		return redsyncClient{c, redsync.New(goredis.NewPool(c.rdb)), redsyncOptions(retry, ttl)}, nil
	}
}

func dialRedsyncOnRueidis(addr string, ttl time.Duration) (Client, error) {
	rdb, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: strings.Split(addr, ","), DisableCache: true, PipelineMultiplex: -1})
	if err != nil {
		return nil, err
	}
	pool := redsyncrueidis.NewPool(rueidiscompat.NewAdapter(rdb))
	return redsyncClient{rueidisConn{rdb}, redsync.New(pool), redsyncOptions(0, ttl)}, nil
}

func redsyncOptions(retry, ttl time.Duration) []redsync.Option {
	// Giving up after 32 tries would count as an error, and hide a long wait.
	opts := []redsync.Option{redsync.WithTries(math.MaxInt32)}
	if retry > 0 {
		opts = append(opts, redsync.WithRetryDelay(retry))
	}
	if ttl > 0 {
		opts = append(opts, redsync.WithExpiry(ttl))
	}
	return opts
}

func (c redsyncClient) Mutex(context.Context) (Mutex, error) {
	return &redsyncMutex{redsyncClient: c}, nil
}

type redsyncMutex struct {
	redsyncClient
	mutex *redsync.Mutex
}

func (m *redsyncMutex) Lock(ctx context.Context, name string) error {
	if m.mutex == nil || m.mutex.Name() != name {
		m.mutex = m.sync.NewMutex(name, m.opts...)
	}
	return m.mutex.LockContext(ctx)
}

func (m *redsyncMutex) Unlock(ctx context.Context) error {
	_, err := m.mutex.UnlockContext(ctx)
	return err
}

type redislockClient struct {
	conn
	locks *redislock.Client
	ttl   time.Duration
	opts  *redislock.Options
}

// redislockOn always sets a retry strategy, since by default redislock does not wait.
func redislockOn(via transport, retry time.Duration) func(string, time.Duration) (Client, error) {
	return func(addr string, ttl time.Duration) (Client, error) {
		c, err := connect(addr, via)
		if err != nil {
			return nil, err
		}
		opts := &redislock.Options{RetryStrategy: redislock.LinearBackoff(retry)}
		return &redislockClient{c, redislock.New(c.rdb), cmp.Or(ttl, defaultTTL), opts}, nil
	}
}

func (c *redislockClient) Mutex(context.Context) (Mutex, error) {
	return &redislockMutex{redislockClient: c}, nil
}

type redislockMutex struct {
	*redislockClient
	lock *redislock.Lock
}

func (m *redislockMutex) Lock(ctx context.Context, name string) (err error) {
	for {
		// Obtain gives up after one TTL.
		m.lock, err = m.locks.Obtain(ctx, name, m.ttl, m.opts)
		if !errors.Is(err, redislock.ErrNotObtained) || ctx.Err() != nil {
			return err
		}
	}
}

func (m *redislockMutex) LockAll(ctx context.Context, names []string) (err error) {
	m.lock, err = m.locks.ObtainMulti(ctx, names, m.ttl, m.opts)
	return err
}

func (m *redislockMutex) Unlock(ctx context.Context) error { return m.lock.Release(ctx) }

type rueidisConn struct{ rdb rueidis.Client }

func (c rueidisConn) FreeIn(ctx context.Context, key string) (time.Duration, error) {
	ms, err := c.rdb.Do(ctx, c.rdb.B().Pttl().Key(key).Build()).AsInt64()
	return time.Duration(ms) * time.Millisecond, err
}

func (c rueidisConn) get(ctx context.Context, name string) ([]byte, error) {
	data, err := c.rdb.Do(ctx, c.rdb.B().Get().Key(name).Build()).AsBytes()
	if rueidis.IsRedisNil(err) {
		return nil, nil
	}
	return data, err
}

func (c rueidisConn) set(ctx context.Context, name string, data []byte) error {
	return c.rdb.Do(ctx, c.rdb.B().Set().Key(name).Value(rueidis.BinaryString(data)).Build()).Error()
}

func (c rueidisConn) Close() error {
	c.rdb.Close()
	return nil
}

type rueidislockClient struct{ locker rueidislock.Locker }

func rueidislockWith(base rueidislock.LockerOption) func(string, time.Duration) (Client, error) {
	return func(addr string, ttl time.Duration) (Client, error) {
		opts := base
		opts.ClientOption.InitAddress = strings.Split(addr, ",")
		opts.KeyValidity = ttl
		locker, err := rueidislock.NewLocker(opts)
		return rueidislockClient{locker}, err
	}
}

func (c rueidislockClient) Mutex(context.Context) (Mutex, error) {
	return &rueidislockMutex{rueidisConn: rueidisConn{c.locker.Client()}, locker: c.locker}, nil
}

// FreeIn reads the first of a lock's keys, which is the first that a waiter needs.
func (c rueidislockClient) FreeIn(ctx context.Context, name string) (time.Duration, error) {
	return rueidisConn{c.locker.Client()}.FreeIn(ctx, "rueidislock:0:"+name)
}

func (c rueidislockClient) Close() error {
	c.locker.Close()
	return nil
}

type rueidislockMutex struct {
	rueidisConn
	locker  rueidislock.Locker
	release context.CancelFunc
}

func (m *rueidislockMutex) Lock(ctx context.Context, name string) (err error) {
	_, m.release, err = m.locker.WithContext(ctx, name)
	return err
}

// Unlock returns once the keys are deleted.
func (m *rueidislockMutex) Unlock(context.Context) error {
	m.release()
	return nil
}
