package settings

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A connection says how to reach Redis.
type connection struct {
	url              string // without credentials
	addrs            []string
	masterName       string
	cluster          bool
	db               int
	username         string
	password         secret
	passwordFile     string
	sentinelUsername string
	sentinelPassword secret
	tls              tlsFiles
}

type tlsFiles struct {
	enabled                               bool
	caFile, certFile, keyFile, serverName string
}

func (c connection) onSocket() bool { return strings.HasPrefix(c.url, "unix:") }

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
	_, tlsErr := s.redis.tls.read()
	return errors.Join(passwordErr, tlsErr)
}

// NewRedis reads the password and TLS files, and makes a client that the caller must close.
func (s *Settings) NewRedis() (redis.UniversalClient, error) {
	if !s.HasRedis() {
		return nil, errors.New("no Redis address: set redis.url or FENCEPOST_REDIS_URL, as in redis://localhost:6379")
	}
	c := s.redis
	password, err := c.readPassword()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := c.tls.read()
	if err != nil {
		return nil, err
	}
	if c.url == "" {
		return redis.NewUniversalClient(&redis.UniversalOptions{
			Addrs: c.addrs, MasterName: c.masterName, IsClusterMode: c.cluster, DB: c.db,
			Username: c.username, Password: password, TLSConfig: tlsConfig,
			SentinelUsername: c.sentinelUsername, SentinelPassword: c.sentinelPassword.reveal(),
		}), nil
	}

	opts, err := redis.ParseURL(c.url)
	if err != nil {
		return nil, fmt.Errorf("redis.url: %w", err)
	}
	if tlsConfig != nil && opts.TLSConfig != nil {
		tlsConfig.InsecureSkipVerify = opts.TLSConfig.InsecureSkipVerify
		if tlsConfig.ServerName == "" && !c.cluster {
			tlsConfig.ServerName = opts.TLSConfig.ServerName
		}
	}
	if c.cluster {
		opts, err := redis.ParseClusterURL(c.url)
		if err != nil {
			return nil, fmt.Errorf("redis.url: %w", err)
		}
		opts.Username, opts.Password, opts.TLSConfig = c.username, password, tlsConfig
		return redis.NewClusterClient(opts), nil
	}
	opts.Username, opts.Password, opts.TLSConfig, opts.DB = c.username, password, tlsConfig, c.db
	return redis.NewClient(opts), nil
}

// readPassword drops the one line ending that editors and echo add to a file.
func (c connection) readPassword() (string, error) {
	if c.passwordFile == "" {
		return c.password.reveal(), nil
	}
	data, err := readDecoded(c.passwordFile)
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

// read returns nil if TLS is off. Without a server name, each host is verified
// against the name by which it was dialled.
func (f tlsFiles) read() (*tls.Config, error) {
	if !f.enabled {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: f.serverName}
	if f.caFile != "" {
		pem, err := readPEM("ca_file", f.caFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("redis.tls.ca_file: %s holds no PEM certificate", f.caFile)
		}
	}
	if f.certFile != "" {
		cert, certErr := readPEM("cert_file", f.certFile)
		key, keyErr := readPEM("key_file", f.keyFile)
		if err := errors.Join(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("redis.tls.cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func readPEM(name, path string) ([]byte, error) {
	data, err := readDecoded(path)
	if err != nil {
		return nil, fmt.Errorf("redis.tls.%s: %w", name, err)
	}
	return data, nil
}
