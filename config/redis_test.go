package config_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func newRedis(t *testing.T, c config.Config) redis.UniversalClient {
	t.Helper()
	rdb, err := c.NewRedis()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// work saves checkpoints under leases, on enough names to reach every shard.
func work(t *testing.T, c config.Config) {
	t.Helper()
	rdb := newRedis(t, c)
	leases, err := redislease.New(rdb, c.LeaseOptions())
	if err != nil {
		t.Fatal(err)
	}
	defer leases.Close()
	store, err := fencedstore.NewRedis(rdb, c.StoreOptions())
	if err != nil {
		t.Fatal(err)
	}
	for i := range 8 {
		if err := leases.TryDo(t.Context(), fmt.Sprint(i), func(ctx context.Context, lease *redislease.Lease) error {
			w, err := fencedstore.Open(ctx, store, lease)
			if err == nil {
				_, err = w.Save(ctx, []byte("x"))
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
}

// secured returns a server configuration with TLS, and the keys that a client needs for it.
func secured(t *testing.T) (servers.Config, string) {
	t.Helper()
	certificates := servertest.Certificates(t)
	files, err := certificates.WriteFiles(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return servers.Config{TLS: certificates, Password: "0123"},
		fmt.Sprintf("redis.tls: {ca_file: '%s', cert_file: '%s', key_file: '%s'}\n", files.CA, files.Cert, files.Key)
}

func TestThereIsNoDefaultAddress(t *testing.T) {
	for _, c := range []config.Config{{}, load(t, ""), load(t, "redis.cluster: true"), load(t, "redis.master_name: m")} {
		_, err := c.NewRedis()
		wantError(t, err, "no Redis address", "FENCEPOST_REDIS_URL")
	}
}

func TestOneServerByEachKindOfAddress(t *testing.T) {
	servertest.Each(t, func(t *testing.T, s *servers.Server) {
		for db, yaml := range []string{"redis.url: %s", "redis.url: redis://%s/1?pool_size=3", "redis: {addrs: ['%s'], db: 2}"} {
			work(t, load(t, fmt.Sprintf(yaml, s.Addr())))
			if n, err := servertest.Client(t, s, func(o *redis.Options) { o.DB = db }).DBSize(t.Context()).Result(); n == 0 {
				t.Errorf("%s: nothing in database %d (%v)", yaml, db, err)
			}
		}
	})
}

func TestAUnixSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "s")
	servertest.Real(t, "--unixsocket", socket)
	work(t, load(t, "redis.url: unix://"+socket+"?db=1"))
}

func TestTLSWithAClientCertificateAndAnACLUser(t *testing.T) {
	server, tls := secured(t)
	s := servertest.Start(t, server)
	if err := (servers.Nodes{s}).AddUser("worker", "1e3", "~app:*", "+@all"); err != nil {
		t.Fatal(err)
	}
	user := "prefix: app\nredis.username: worker\nredis.password: 1e3\n"
	work(t, load(t, tls+user+"redis.url: rediss://"+s.Addr()))
	work(t, load(t, tls+user+"redis.url: "+s.Addr()+"\nredis.tls.server_name: localhost"))

	for yaml, want := range map[string]string{
		user:                                   "certificate",
		tls + "redis.tls.server_name: another": "not another",
		tls + "redis.password: 123":            "WRONGPASS",
	} {
		wantError(t, newRedis(t, load(t, yaml+"\nredis.url: rediss://"+s.Addr())).Ping(t.Context()).Err(), want)
	}
}

func TestASelfSignedServerIsMetWithTheWaysOut(t *testing.T) {
	certificates := servertest.Certificates(t)
	files, err := certificates.WriteFiles(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	url := "redis.url: rediss://" + servertest.Start(t, servers.Config{TLS: certificates}).Addr()
	own := fmt.Sprintf("\nredis.tls: {cert_file: '%s', key_file: '%s'}", files.Cert, files.Key)
	_, pythons := config.Load(file(t, url+"?ssl_cert_reqs=none"))
	for _, err := range []error{pythons, newRedis(t, load(t, url)).Ping(t.Context()).Err()} {
		if !regexp.MustCompile(`redis.tls.ca_file.*\?skip_verify=true`).MatchString(fmt.Sprint(err)) {
			t.Errorf("got %v", err)
		}
	}
	work(t, load(t, url+"?skip_verify=true"+own))
}

func TestBadTLSFiles(t *testing.T) {
	junk := file(t, "junk")
	for keys, want := range map[string]string{
		"ca_file: missing":                                    "redis.tls.ca_file",
		"ca_file: '" + junk + "'":                             "holds no PEM certificate",
		"cert_file: '" + junk + "', key_file: '" + junk + "'": "cert_file and key_file",
	} {
		_, err := load(t, "redis: {url: '127.0.0.1:1', tls: {"+keys+"}}").NewRedis()
		wantError(t, err, want)
	}
}

func TestSentinelOverTLS(t *testing.T) {
	t.Parallel()
	server, tls := secured(t)
	addrs := servertest.Sentinel(t, servers.SentinelConfig{Config: server}).Sentinels.Addrs()
	work(t, load(t, tls+fmt.Sprintf("redis: {addrs: ['%s', '%s'], master_name: %s, password: 0123, sentinel_password: 0123}", addrs[0], addrs[1], servers.MasterName)))
}

func TestClusterOverTLS(t *testing.T) {
	t.Parallel()
	server, tls := secured(t)
	addrs := servertest.Cluster(t, servers.ClusterConfig{Config: server}).Nodes.Addrs()
	work(t, load(t, tls+fmt.Sprintf("redis: {addrs: '%s, %s', cluster: true, password: 0123}", addrs[0], addrs[1])))
	work(t, load(t, tls+fmt.Sprintf("redis: {url: 'rediss://:0123@%s/0', cluster: true}", addrs[0])))

	c := load(t, tls+fmt.Sprintf("redis: {url: 'rediss://:0123@%s?addr=%s&addr=%s&max_redirects=5', cluster: true}", addrs[0], addrs[1], addrs[2]))
	if o := newRedis(t, c).(*redis.ClusterClient).Options(); !slices.Equal(o.Addrs, addrs) || o.MaxRedirects != 5 {
		t.Errorf("the URL gave the addresses %v and %d redirects", o.Addrs, o.MaxRedirects)
	}
	work(t, c)
}
