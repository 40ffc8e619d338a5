package batch

import (
	"crypto/tls"
	"errors"
	"net"
	"regexp"

	"github.com/redis/go-redis/v9"
)

var errNotClusterClient = errors.New("the server is a Cluster node, and needs a cluster client")

// ScriptError is an error that one operation raised inside a script.
type ScriptError string

func (e ScriptError) Error() string { return string(e) }

// RedisError makes it a redis.Error.
func (ScriptError) RedisError() {}

// position is what Lua puts before a message. It points into the joined script, and helps nobody.
var position = regexp.MustCompile(`^((@?user_script|<string>)?: ?\d+: -?)+`)

func newScriptError(message string) ScriptError {
	return ScriptError(position.ReplaceAllString(message, ""))
}

// passing matches the replies of a Redis that is not broken, only not ready.
// Redis 6 wraps those that a script met in words of its own.
var passing = regexp.MustCompile(`\b(LOADING|READONLY|CLUSTERDOWN|TRYAGAIN|MASTERDOWN|BUSY|NOREPLICAS|OOM|MISCONF|MOVED|ASK|UNBLOCKED|NOSCRIPT)\b|max number of clients|non local key|cluster is down`)

// Transient reports whether waiting and trying again can cure an error. It is
// false for a wrong password, a missing right, a bad certificate, a key of the
// wrong type, a closed client, and whatever a script refuses.
func Transient(err error) bool {
	var (
		reply  redis.Error
		cert   *tls.CertificateVerificationError
		header tls.RecordHeaderError
		addr   *net.AddrError
		op     *net.OpError
	)
	switch {
	case errors.Is(err, redis.ErrClosed), errors.Is(err, errNotClusterClient),
		errors.As(err, &cert), errors.As(err, &header), errors.As(err, &addr):
		return false
	case errors.As(err, &op) && op.Op == "remote error": // a TLS alert
		return false
	case errors.As(err, &reply):
		return passing.MatchString(reply.Error())
	}
	return true
}

// maybeApplied is false only where we know that the script did not run.
func maybeApplied(err error) bool {
	var (
		reply redis.Error
		cert  *tls.CertificateVerificationError
		op    *net.OpError
	)
	switch {
	case errors.As(err, &reply):
		// A script that was killed or failed outside an operation has run in part.
		return interrupted.MatchString(reply.Error())
	case errors.As(err, &cert), errors.As(err, &op) && op.Op == "dial",
		errors.Is(err, redis.ErrClosed), errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrPoolExhausted):
		return false
	}
	return true
}

var interrupted = regexp.MustCompile(`user_script|Error running script|Script killed`)

func isRedirect(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask
}
