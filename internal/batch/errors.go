package batch

import (
	"crypto/tls"
	"errors"
	"net"
	"regexp"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrIsolated marks a timeout during which the server answered on other
	// connections. The silent one is dropped, so another try is worth its time.
	ErrIsolated = errors.New("one connection was silent, though Redis answers")

	// ErrOtherServer refuses an operation that was meant for another server: see Op.On.
	ErrOtherServer = errors.New("not sent, since the server has changed")
	// ErrApart refuses a script of two families: see Script.Joining.
	ErrApart = errors.New("not sent, since its keys may be on different servers")

	errNoLook           = errors.New("cannot reach Redis")
	errNotClusterClient = errors.New("the server is one node of a Cluster, and needs a cluster client")
	errNotSent          = errors.New("not sent, since Redis has not answered the calls before it")
	errUnanswered       = errors.New("no answer from Redis within the read timeout")
	errNoCredentials    = errors.New("the credentials provider failed")
	errCutShort         = errors.New("the connection broke before the call was sent whole")
)

// ScriptError is an error that one operation raised inside a script.
type ScriptError string

func (e ScriptError) Error() string { return string(e) }

// RedisError makes it a redis.Error.
func (ScriptError) RedisError() {}

// position is what Lua puts before a message. It counts the includes' lines too, and helps nobody.
var position = regexp.MustCompile(`^((@?user_script|<string>)?: ?\d+: -?)+`)

func newScriptError(message string) ScriptError {
	return ScriptError(position.ReplaceAllString(message, ""))
}

// The error replies that we know. Any other may be a proxy's own, in place of
// the reply to a script that ran or will still run.
const notReadyWords = `LOADING|READONLY|CLUSTERDOWN|TRYAGAIN|MASTERDOWN|BUSY|NOREPLICAS|OOM|MISCONF|MOVED|ASK|NOSCRIPT|OTHERSERVER|APART`

var (
	// Redis did not run the script, and may later.
	notReady = regexp.MustCompile(`^(` + notReadyWords + `)\b|^(ERR )?max number of clients`)
	// Redis did not run the script, and will not until somebody changes something.
	refused = regexp.MustCompile(`^(NOAUTH|WRONGPASS|NOPERM|DENIED|CROSSSLOT)\b|` +
		`^(ERR )?(AUTH|Client sent AUTH|invalid password|invalid username-password|DB index is out of range|SELECT is not allowed|` +
		`unknown command|unsupported command|Error compiling script|Protocol error|This instance has cluster support disabled)`)
	// The script began, and raised an error outside any operation.
	raised = regexp.MustCompile(`user_script|Error running script|^WRONGTYPE\b`)
	// What a script met may pass. Redis 6 wraps it in words of its own.
	metPassing = regexp.MustCompile(`\b(` + notReadyWords + `)\b|non local key|cluster is down|Script killed`)
)

// verdict is what an error proves. The zero value is nothing.
type verdict struct {
	notRun  bool
	lasting bool // waiting cannot cure it
}

func judge(err error) verdict {
	var (
		script  ScriptError
		reply   redis.Error
		cert    *tls.CertificateVerificationError
		header  tls.RecordHeaderError
		addr    *net.AddrError
		op      *net.OpError
		network net.Error
	)
	switch {
	case errors.Is(err, redis.ErrClosed), errors.Is(err, errNotClusterClient), errors.Is(err, ErrTooLarge), errors.Is(err, ErrSharded),
		errors.As(err, &cert), errors.As(err, &header), errors.As(err, &addr):
		return verdict{notRun: true, lasting: true}
	case errors.Is(err, errNoCredentials):
		return verdict{notRun: true, lasting: !errors.As(err, &network)}
	case errors.As(err, &op) && op.Op == "remote error": // a TLS alert
		return verdict{lasting: true}
	case errors.Is(err, errNotSent), errors.Is(err, ErrOtherServer), errors.Is(err, ErrApart), errors.Is(err, ErrNearlyFull),
		errors.Is(err, redis.ErrClusterTopologyUnhealthy), errors.Is(err, errCutShort), errors.As(err, &op) && op.Op == "dial",
		errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrPoolExhausted):
		return verdict{notRun: true}
	case !errors.As(err, &reply):
	case raised.MatchString(reply.Error()), errors.As(err, &script) && !notReady.MatchString(reply.Error()):
		return verdict{lasting: !metPassing.MatchString(reply.Error())}
	case notReady.MatchString(reply.Error()):
		return verdict{notRun: true}
	case refused.MatchString(reply.Error()):
		return verdict{notRun: true, lasting: true}
	}
	return verdict{}
}

// Transient reports whether waiting and trying again may cure an error. It is
// false only for those that are known never to heal: a wrong password, a missing
// right, a bad certificate, a key of the wrong type, a closed client, a value
// that is too large, and whatever a script refuses.
func Transient(err error) bool { return err == nil || !judge(err).lasting }

// maybeApplied is false only where we know that the script did not run.
func maybeApplied(err error) bool { return !judge(err).notRun && !errors.Is(err, errNoLook) }

func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

func isTimeout(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout()
}

// isFailedWrite reports whether the end of a pipeline never left this machine.
func isFailedWrite(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "write"
}

func isRedirect(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask
}
