package contender

import (
	"context"
	"errors"
	"time"

	"github.com/fencepost/fencepost"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
)

type fencepostClient struct {
	conn
	leases *redislease.Client
	store  *fencedstore.Redis
}

func connectFencepost(addr string, opts redislease.Options) (c fencepostClient, err error) {
	if c.conn, err = connect(addr, pooled); err != nil {
		return c, err
	}
	if c.store, err = fencedstore.NewRedis(c.rdb, fencedstore.Options{}); err == nil {
		c.leases, err = redislease.New(c.rdb, opts)
	}
	if err != nil {
		err = errors.Join(err, c.rdb.Close())
	}
	return c, err
}

func fencepostWith(base redislease.Options) func(string, time.Duration) (Client, error) {
	return func(addr string, ttl time.Duration) (Client, error) {
		opts := base
		opts.TTL = ttl
		return connectFencepost(addr, opts)
	}
}

func (c fencepostClient) Mutex(context.Context) (Mutex, error) {
	return &fencepostMutex{fencepostClient: c}, nil
}

func (c fencepostClient) FreeIn(ctx context.Context, name string) (time.Duration, error) {
	status, err := c.leases.Inspect(ctx, name)
	if status.State == redislease.Held {
		return status.Remaining + status.TakeoverDelay, err
	}
	return status.Remaining, err
}

func (c fencepostClient) Close() error { return errors.Join(c.leases.Close(), c.rdb.Close()) }

func (c fencepostClient) update(ctx context.Context, name string, change Change) error {
	_, err := fencepost.Update(ctx, c.leases, c.store, name, func(_ context.Context, last fencedstore.Checkpoint) ([]byte, error) {
		return change(last.Data), nil
	})
	return err
}

type fencepostMutex struct {
	fencepostClient
	held interface{ Release(context.Context) error }
}

func (m *fencepostMutex) Lock(ctx context.Context, name string) (err error) {
	m.held, err = m.leases.Acquire(ctx, name)
	return err
}

func (m *fencepostMutex) LockAll(ctx context.Context, names []string) (err error) {
	m.held, err = m.leases.AcquireAll(ctx, names)
	return err
}

func (m *fencepostMutex) Unlock(ctx context.Context) error { return m.held.Release(ctx) }

func dialFencedStore(addr string) (Store, error) { return connectFencepost(addr, redislease.Options{}) }

// Open takes the name's lease, which lasts until Close.
func (c fencepostClient) Open(ctx context.Context, name string) (Saver, error) {
	lease, err := c.leases.Acquire(ctx, name)
	if err != nil {
		return nil, err
	}
	writer, err := fencedstore.Open(ctx, c.store, lease)
	return fencedSaver{c.store, writer, name}, err
}

type fencedSaver struct {
	store  *fencedstore.Redis
	writer *fencedstore.Writer
	name   string
}

func (s fencedSaver) Save(ctx context.Context, data []byte) error {
	_, err := s.writer.Save(ctx, data)
	return err
}

func (s fencedSaver) Load(ctx context.Context) ([]byte, error) {
	checkpoint, err := s.store.Get(ctx, s.name)
	return checkpoint.Data, err
}
