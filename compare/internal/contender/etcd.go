package contender

import (
	"context"
	"errors"
	"sync"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

type etcdClient struct {
	client *etcd.Client

	mu       sync.Mutex
	sessions []*concurrency.Session
}

func dialEtcd(addr string, _ time.Duration) (Client, error) {
	client, err := etcd.New(etcd.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	return &etcdClient{client: client}, err
}

// Mutex makes a session, since those who share one do not exclude each other.
func (c *etcdClient) Mutex(ctx context.Context) (Mutex, error) {
	const ttlSeconds = 60 // the default of a session
	lease, err := c.client.Grant(ctx, ttlSeconds)
	if err != nil {
		return nil, err
	}
	session, err := concurrency.NewSession(c.client, concurrency.WithLease(lease.ID))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sessions = append(c.sessions, session)
	return &etcdMutex{session: session}, nil
}

func (c *etcdClient) FreeIn(context.Context, string) (time.Duration, error) {
	return 0, errors.ErrUnsupported
}

// Close revokes the sessions, whose expiry would otherwise load a later trial.
func (c *etcdClient) Close() error {
	var closing sync.WaitGroup
	errs := make([]error, len(c.sessions))
	for i, session := range c.sessions {
		closing.Go(func() { errs[i] = session.Close() })
	}
	closing.Wait()
	return errors.Join(append(errs, c.client.Close())...)
}

type etcdMutex struct {
	session *concurrency.Session
	mutex   *concurrency.Mutex
}

func (m *etcdMutex) Lock(ctx context.Context, name string) error {
	m.mutex = concurrency.NewMutex(m.session, name)
	return m.mutex.Lock(ctx)
}

func (m *etcdMutex) Unlock(ctx context.Context) error { return m.mutex.Unlock(ctx) }

func (m *etcdMutex) get(ctx context.Context, name string) ([]byte, error) {
	got, err := m.session.Client().Get(ctx, name)
	if err != nil || len(got.Kvs) == 0 {
		return nil, err
	}
	return got.Kvs[0].Value, nil
}

func (m *etcdMutex) set(ctx context.Context, name string, data []byte) error {
	_, err := m.session.Client().Put(ctx, name, string(data))
	return err
}
