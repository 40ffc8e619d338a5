package settings

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A connection says how to reach Redis.
type connection struct {
	url                        string // without credentials
	addrs                      []string
	masterName                 string
	cluster                    bool
	db                         int
	username, sentinelUsername string
	password, sentinelPassword secret
	passwordFile               string

	tls                                   bool
	caFile, certFile, keyFile, serverName string
}

// HasRedis reports whether a Redis address is set.
func (s *Settings) HasRedis() bool { return s.redis.url != "" || len(s.redis.addrs) > 0 }

// RedisAddress describes the server for people, without credentials.
func (s *Settings) RedisAddress() string {
	address := s.redis.url + strings.Join(s.redis.addrs, ",")
	switch {
	case s.redis.masterName != "":
		return fmt.Sprintf("master %s of Sentinels %s", s.redis.masterName, address)
	case s.redis.cluster:
		return "Cluster " + address
	}
	return address
}

// CheckFiles reports whether the password and TLS files can be used.
func (s *Settings) CheckFiles() error {
	_, passwordErr := s.redis.readPassword()
	_, tlsErr := s.redis.readTLS(nil)
	return errors.Join(passwordErr, tlsErr)
}

// NewRedis makes a client that the caller must close. It reads the password and
// TLS files now, and again for each new connection.
func (s *Settings) NewRedis() (redis.UniversalClient, error) {
	c := s.redis
	switch {
	case !s.HasRedis():
		return nil, errors.New("no Redis address: set redis.url or FENCEPOST_REDIS_URL, as in redis://localhost:6379")
	case c.url == "":
		o := &redis.UniversalOptions{
			Addrs: c.addrs, MasterName: c.masterName, IsClusterMode: c.cluster, DB: c.db,
			SentinelUsername: c.sentinelUsername, SentinelPassword: c.sentinelPassword.reveal(),
		}
		if err := cmp.Or(c.signIn(&o.Username, &o.Password, &o.CredentialsProvider), c.encrypt(&o.TLSConfig, &o.Dialer, 0)); err != nil {
			return nil, err
		}
		return redis.NewUniversalClient(o), nil
	case c.cluster:
		o, _ := redis.ParseClusterURL(c.url) // Load has tried it
		if err := cmp.Or(c.signIn(&o.Username, &o.Password, &o.CredentialsProvider), c.encrypt(&o.TLSConfig, &o.Dialer, o.DialTimeout)); err != nil {
			return nil, err
		}
		return redis.NewClusterClient(o), nil
	default:
		o, _ := redis.ParseURL(c.url) // likewise
		if err := cmp.Or(c.signIn(&o.Username, &o.Password, &o.CredentialsProvider), c.encrypt(&o.TLSConfig, &o.Dialer, o.DialTimeout)); err != nil {
			return nil, err
		}
		o.DB = c.db
		return redis.NewClient(o), nil
	}
}

// signIn fills in the fields of go-redis's options that say who connects.
func (c connection) signIn(username, password *string, provider *func() (string, string)) (err error) {
	*username = c.username
	if *password, err = c.readPassword(); c.passwordFile != "" {
		current := rereader(*password, c.readPassword)
		*provider = func() (string, string) { return c.username, current() }
	}
	return err
}

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// encrypt fills in the fields of go-redis's options that concern TLS. It takes a
// dialer to follow the files, since a tls.Config has no hook for its authorities.
func (c connection) encrypt(config **tls.Config, dial *dialer, timeout time.Duration) (err error) {
	fromURL := *config
	read := func() (*tls.Config, error) { return c.readTLS(fromURL) }
	if *config, err = read(); c.tls {
		current := rereader(*config, read)
		*dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			const goRedisDefault = 5 * time.Second
			conn, err := redis.NewDialer(&redis.Options{DialTimeout: cmp.Or(timeout, goRedisDefault), TLSConfig: current()})(ctx, network, addr)
			if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
				return nil, fmt.Errorf("%w; %s", err, selfSignedAdvice)
			}
			return conn, err
		}
	}
	return err
}

// rereader returns a function that calls read, and keeps to the last good result
// while read fails: a file may be half replaced, or removed once it was read.
func rereader[T any](first T, read func() (T, error)) func() T {
	var last atomic.Pointer[T]
	last.Store(&first)
	return func() T {
		if fresh, err := read(); err == nil {
			last.Store(&fresh)
		}
		return *last.Load()
	}
}

// readPassword drops the one line ending that editors and echo add to a file.
func (c connection) readPassword() (string, error) {
	if c.passwordFile == "" {
		return c.password.reveal(), nil
	}
	data, err := readText(c.passwordFile)
	if err != nil {
		return "", fmt.Errorf("redis.password_file: %w", err)
	}
	password, hadNewline := strings.CutSuffix(string(data), "\n")
	if hadNewline {
		password = strings.TrimSuffix(password, "\r")
	}
	if password == "" {
		return "", fmt.Errorf("redis.password_file: %s is empty", c.passwordFile)
	}
	return password, nil
}

// readTLS returns nil if TLS is off. Without a server name, each host is verified
// against the name by which it was dialled.
func (c connection) readTLS(fromURL *tls.Config) (*tls.Config, error) {
	if !c.tls {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.serverName}
	if fromURL != nil {
		config.InsecureSkipVerify = fromURL.InsecureSkipVerify
		if !c.cluster {
			config.ServerName = cmp.Or(c.serverName, fromURL.ServerName)
		}
	}
	if c.caFile != "" {
		pem, err := readText(c.caFile)
		if err != nil {
			return nil, fmt.Errorf("redis.tls.ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("redis.tls.ca_file: %s holds no PEM certificate", c.caFile)
		}
	}
	if c.certFile != "" {
		cert, certErr := readText(c.certFile)
		key, keyErr := readText(c.keyFile)
		pair, err := tls.X509KeyPair(cert, key)
		if err = cmp.Or(certErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("redis.tls.cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
