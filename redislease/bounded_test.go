package redislease_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/redislease"
)

// addLine gives a held name a line, as of a client that was listening and has died.
func (r *rig) addLine(name string, places int, expires time.Time) {
	r.Helper()
	id := func(i int) string {
		if i < 0 || i == places {
			return ""
		}
		return fmt.Sprintf("%012d", i)
	}
	state := []byte(r.rdb.HGet(r.Context(), key(name), "s").Val())
	state[3] = 'x'
	fields := []string{"s", string(state), "b", "1", ">", id(0), "<", id(places - 1)}
	for i := range places {
		fields = append(fields, "@"+id(i), fmt.Sprint(expires.UnixMilli(), " 5 1"), "="+id(i), "30000 10000 clock 0 4 4 gonedead",
			"<"+id(i), id(i-1), ">"+id(i), id(i+1))
	}
	r.must(r.rdb.HSet(r.Context(), key(name), fields).Err())
}

// work returns how many scripts Redis ran during f, and how many commands in all.
func (r *rig) work(f func()) (scripts, commands int) {
	r.Helper()
	r.must(r.rdb.ConfigResetStat(r.Context()).Err())
	f()
	for command, stats := range r.rdb.InfoMap(r.Context(), "commandstats").Val()["Commandstats"] {
		calls, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
		n, err := strconv.Atoi(calls)
		r.must(err)
		if commands += n; strings.HasPrefix(command, "cmdstat_eval") {
			scripts += n
		}
	}
	return scripts, commands
}

func TestL9DeadLineCostsBoundedScriptsAndIsWalkedOnce(t *testing.T) {
	const places = 5000
	for how, lasts := range map[string]time.Duration{"expired": -time.Second, "deaf": time.Hour} {
		for who, clear := range map[string]func(*rig, *redislease.Client, *redislease.Lease) *redislease.Lease{
			"Release": func(r *rig, _ *redislease.Client, lease *redislease.Lease) *redislease.Lease {
				r.release(lease)
				return nil
			},
			"TryAcquire": func(r *rig, c *redislease.Client, _ *redislease.Lease) *redislease.Lease {
				r.expire("n")
				return r.take(c, "n")
			},
			"Acquire": func(r *rig, c *redislease.Client, _ *redislease.Lease) *redislease.Lease {
				r.expire("n")
				return r.granted(acquireAsync(r.Context(), c, "n")).lease
			},
		} {
			t.Run(how+" by "+who, func(t *testing.T) {
				r := onReal(t)
				c := r.client(options{TTL: time.Hour})
				lease := r.take(c, "n")
				r.addLine("n", places, time.Now().Add(lasts))
				began := time.Now()
				scripts, commands := r.work(func() { lease = clear(r, c, lease) })
				if commands < places || commands/scripts > 500 {
					t.Fatalf("%d scripts ran %d commands", scripts, commands)
				}

				if lease != nil {
					r.release(lease)
				}
				_, commands = r.work(func() {
					for range 50 {
						r.release(r.take(c, "n"))
					}
				})
				// A real deaf place is gone after 3 s. These stay, and are looked at again that often.
				if walks := int(time.Since(began) / (3 * time.Second)); commands > 50*30+walks*2*places {
					t.Fatalf("50 turns ran %d commands", commands)
				}
			})
		}
	}
}

// expire makes a holder's time and takeover delay run out.
func (r *rig) expire(name string) {
	state := r.rdb.HGet(r.Context(), key(name), "s").Val()
	r.must(r.rdb.HSet(r.Context(), key(name), "s", state[:strings.LastIndex(state, " ")]+" 1").Err())
}

func TestL9CountingALongLineReadsNoneOfIt(t *testing.T) {
	r := onReal(t)
	c := r.client(options{})
	for _, places := range []int{16, 17, 250} {
		name := fmt.Sprint(places)
		r.take(c, name)
		r.addLine(name, places, time.Now().Add(time.Hour))
		r.must(r.rdb.ConfigResetStat(t.Context()).Err())
		_, err := c.TryAcquire(t.Context(), name)
		r.is(err, redislease.ErrHeld)
		stats := r.rdb.Info(t.Context(), "commandstats").Val()
		_, reads, _ := strings.Cut(stats, "cmdstat_hmget:calls=")
		var calls int
		_, err = fmt.Sscanf(reads, "%d", &calls)
		r.must(err)
		got, read := r.status(c, name).Waiters, calls >= 16 || strings.Contains(stats, "hgetall")
		if got != places || read != (places <= 16) {
			t.Errorf("of %d places it counted %d, and read them all: %v", places, got, read)
		}
	}
}

func TestL6PassedOverPlaceKeepsItsTurn(t *testing.T) {
	r := onReal(t)
	a := r.client(options{})
	b, via := r.relayed(options{})
	lease := r.take(a, "n")
	waiting, _ := r.queue("n", b, a, a, a)
	r.awaitListening("n", 4)
	via.Hold(relay.Requests)
	via.CutSubscribers()
	r.awaitSubscribers(1)
	for _, next := range waiting[1:3] {
		r.release(lease)
		lease = r.granted(next).lease
	}
	via.BlackHoleSubscribers(relay.Requests) // one that came and went could have it passed over again
	via.Release()
	r.awaitListening("n", 1) // its heartbeat has said that it has no subscription
	r.release(lease)
	r.release(r.granted(waiting[0]).lease)
	r.granted(waiting[3])
}
