package redislease_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/redislease"
)

// lacking returns a client whose user may do all but one command.
func (r *rig) lacking(command string, opts options) *redislease.Client {
	r.must(r.rdb.Do(r.Context(), "acl", "setuser", "no-"+command, "on", ">pw", "~*", "&*", "+@all", "-"+command).Err())
	return r.client(opts, func(o *redis.Options) { o.Username, o.Password = "no-"+command, "pw" })
}

func TestL2TokenIsTheCountersIncrement(t *testing.T) {
	r := onReal(t)
	for _, tokens := range []redislease.TokenMode{redislease.TokensClock, redislease.TokensCounter} {
		c, name := r.client(options{Tokens: tokens}), tokens.String()
		var last int64
		for i := range 6 {
			if i%2 == 1 { // a record need not have a counter
				r.must(r.rdb.HDel(t.Context(), key(name), "n").Err())
			}
			lease := r.take(c, name)
			if lease.Token() <= last || tokens == redislease.TokensCounter && lease.Token() != last+1 {
				t.Fatalf("%v: token %d after %d", tokens, lease.Token(), last)
			}
			last = lease.Token()
			if counter, _ := r.rdb.HGet(t.Context(), key(name), "n").Int64(); counter != last {
				t.Fatalf("%v: the counter is %d, want %d", tokens, counter, last)
			}
			r.release(lease)
		}
	}
}

func TestL7HalfAGrantIsGivenBack(t *testing.T) {
	r := onReal(t)
	full := r.client(options{})
	for command, opts := range map[string]options{"hincrby": {}, "hset": {}, "pexpireat": {}, "persist": {Tokens: redislease.TokensCounter}} {
		c := r.lacking(command, opts)
		r.release(r.take(full, command+" used"))
		for name, ttl := range map[string]time.Duration{" new": 30 * time.Second, " new and long": time.Hour, " used": time.Hour} {
			_, err := c.Acquire(t.Context(), command+name, redislease.WithTTL(ttl))
			r.mentions(err, "can't run this command")
		}
		r.must(c.Close())
	}
	for _, k := range r.rdb.Keys(t.Context(), "*").Val() {
		if state, ttl := r.rdb.HGet(t.Context(), k, "s").Val(), r.rdb.PTTL(t.Context(), k).Val(); !strings.HasPrefix(state, "1f") || ttl < 0 {
			t.Errorf("%s has the state %q, and expires in %v", k, state, ttl)
		}
	}
}
