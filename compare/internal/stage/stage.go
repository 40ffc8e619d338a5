// Package stage starts the servers and relays that a comparison needs, each on
// its own core as far as there are cores.
package stage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/host"
	"github.com/fencepost/fencepost/compare/internal/trial"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// A Route is a way to a server.
type Route struct {
	Backend contender.Backend
	// Latency is added each way, by a relay. Zero is loopback, with no relay.
	Latency time.Duration
}

// A Stage is a set of running servers and relays.
type Stage struct {
	backends map[contender.Backend]backend
	routes   map[Route]trial.Server
	versions []string
	stops    []func()
}

type backend struct {
	addr   string
	via    func(addr string) string // what a contender dials to reach it at addr
	admins []*redis.Client
}

// Start starts what the routes need, and leaves this process on the client's cores.
func Start(ctx context.Context, routes []Route, place host.Placement) (_ *Stage, err error) {
	s := &Stage{backends: map[contender.Backend]backend{}, routes: map[Route]trial.Server{}}
	defer func() {
		if err != nil {
			s.Stop()
		}
	}()
	// A child inherits its parent's cores, and a Go program sizes itself by them.
	if err := place.Servers.Enter(); err != nil {
		return nil, err
	}
	for _, route := range routes {
		if _, started := s.backends[route.Backend]; !started {
			if s.backends[route.Backend], err = s.start(ctx, route.Backend); err != nil {
				return nil, err
			}
		}
	}
	if err := place.Relays.Enter(); err != nil {
		return nil, err
	}
	for _, route := range routes {
		b := s.backends[route.Backend]
		if route.Latency > 0 {
			var stop func()
			if b.addr, stop, err = startRelay(ctx, b.addr, route.Latency); err != nil {
				return nil, err
			}
			s.stops = append(s.stops, stop)
		}
		s.routes[route] = trial.Server{Addr: b.via(b.addr), Admins: b.admins}
	}
	if err := place.Client.Enter(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Stage) start(ctx context.Context, kind contender.Backend) (backend, error) {
	var (
		server  *sqlservers.Server
		version = etcdVersion
		err     error
	)
	switch kind {
	case contender.OnRedis:
		server, err := servers.Start()
		if err != nil {
			return backend{}, err
		}
		return s.keepRedis(servers.Nodes{server}), nil
	case contender.OnCluster:
		cluster, err := servers.ClusterConfig{}.Start()
		if err != nil {
			return backend{}, err
		}
		return s.keepRedis(cluster.Nodes), nil
	case contender.OnEtcd:
		server, err = sqlservers.StartEtcd()
	case contender.OnEtcdUnsynced:
		server, err = sqlservers.StartEtcd("--unsafe-no-fsync")
	case contender.OnPostgres:
		// One trial's connections may still be closing when the next opens its own.
		server, err = sqlservers.StartPostgres("max_connections=600")
		version = preparePostgres
	}
	if err != nil {
		return backend{}, fmt.Errorf("%w; --contenders can leave it out", err)
	}
	s.stops = append(s.stops, server.Stop)
	name, err := version(ctx, server.DSN())
	s.noteVersion(name)
	return backend{addr: server.Addr(), via: server.DSNVia}, err
}

func (s *Stage) keepRedis(masters servers.Nodes) backend {
	b := backend{addr: strings.Join(masters.Addrs(), ","), via: func(addr string) string { return addr }}
	s.stops = append(s.stops, masters.Stop)
	for _, master := range masters {
		admin := redis.NewClient(master.Options())
		b.admins, s.stops = append(b.admins, admin), append(s.stops, func() { _ = admin.Close() })
	}
	s.noteVersion(masters[0].Version())
	return b
}

func (s *Stage) noteVersion(name string) {
	if !slices.Contains(s.versions, name) {
		s.versions = append(s.versions, name)
	}
}

func etcdVersion(ctx context.Context, addr string) (string, error) {
	client, err := etcd.New(etcd.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	if err != nil {
		return "", err
	}
	defer func() { _ = client.Close() }()
	status, err := client.Status(ctx, addr)
	if err != nil {
		return "", fmt.Errorf("ask etcd for its version: %w", err)
	}
	return "etcd " + status.Version, nil
}

// preparePostgres makes the table for whole jobs, and returns the version.
func preparePostgres(ctx context.Context, dsn string) (string, error) {
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	number, _, _ := strings.Cut(conn.PgConn().ParameterStatus("server_version"), " ")
	_, err = conn.Exec(ctx, contender.PostgresSchema)
	return "PostgreSQL " + number, err
}

// Server returns the end of a route that Start was given.
func (s *Stage) Server(route Route) trial.Server { return s.routes[route] }

// Versions names the servers.
func (s *Stage) Versions() string { return strings.Join(s.versions, ", ") }

// Stop ends the relays and the servers.
func (s *Stage) Stop() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
}
