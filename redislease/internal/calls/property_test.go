package calls

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/reply"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/lua"
)

var seeds = flag.Uint64("seeds", 10, "how many random sequences the scripts are held to the model on")

const (
	stepsPerSeed    = 400
	placesPerScript = 2 // in place of the scripts' own limit, so that short lines stop short
	tokensPerTurn   = 3 // in place of their estimate of the line, which rests on its encoding
)

// sandbox runs a script with the test's clock and subscriptions, and returns
// its replies, what it published, and the expiry that it gave to keys.
const sandbox = `
local real, seconds, micros, subscribed = redis, unpack(ARGV, #ARGV - 2)
local ARGV, published, expiries = { unpack(ARGV, 1, #ARGV - 3) }, {}, {}
local function through(run)
  return function(command, ...)
    local a, b = ...
    if command == 'TIME' then return { seconds, micros } end
    if command == 'PUBSUB' then return { b, string.find(subscribed, b, 1, true) and 1 or 0 } end
    if command == 'PUBLISH' then published[#published + 1] = a .. ' ' .. b return 1 end
    if command == 'PEXPIREAT' or command == 'PERSIST' then expiries[#expiries + 1] = { a, b or 0 } return 1 end
    return run(command, ...)
  end
end
local redis = { call = through(real.call), pcall = through(real.pcall) }
local function script()
%s
end
return { script(), published, expiries }`

// trial is one random sequence of operations, on the scripts and on the model.
type trial struct {
	t       *testing.T
	rdb     *redis.Client
	scripts map[*batch.Script]*redis.Script
	random  *rand.Rand

	world    world
	drawn    []string
	names    map[string]*modelName
	expiries map[string]int64 // by name; 0 for never
	askers   []*asker
	sent     []move
	log      []string
}

// asker is a grant request that was made, and the last token that it was told.
type asker struct {
	modelRequest
	claim     *Claim
	token     int64
	grantedAt int64 // or earlier
}

// move is an operation, and a comparison of its result with the model's.
type move struct {
	text  string
	op    *batch.Op
	check func(batch.Result) error
}

// newMove runs an operation's result through the client's own reading of it.
func newMove[T any](text string, build func(done func(T)) *batch.Op, model func() T) move {
	var got T
	op := build(func(result T) { got = result })
	return move{text, op, func(r batch.Result) error {
		op.Done(r)
		want := model()
		if a, ok := any(&got).(*Answer); ok {
			allowCaution(a, any(want).(Answer).Sighting)
		}
		if !reflect.DeepEqual(got, want) {
			return fmt.Errorf("the script replied %v, and the model %+v", r.Reply, want)
		}
		return nil
	}}
}

// allowCaution lets a sighting of several holders, which rests on a tally, say
// that they last longer than they do, and call the waiter back sooner.
func allowCaution(a *Answer, exact Sighting) {
	s := &a.Sighting
	if s.ID != several {
		return
	}
	s.FreeIn, s.Renewable = min(s.FreeIn, exact.FreeIn), min(s.Renewable, exact.Renewable)
	if a.Kind == AnswerAbsent || s.AskIn > 0 && s.AskIn < exact.AskIn {
		s.AskIn = exact.AskIn
	}
}

// A trial draws on one of these sets of names. Nobody waits for "calm".
var (
	exclusiveNames = []string{"hot", "hot", "calm", "counted"}
	everyKindNames = []string{"mixed", "mixed", "mixed", "timed"}
	cohortNames    = []string{"turns", "turns", "counted turns"}
)

func (tr *trial) someName() string { return pick(tr.random, tr.drawn...) }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (tr *trial) newAsker() *asker {
	r, who := tr.random, tr.random.IntN(4)
	a := &asker{grantedAt: tr.world.micros, modelRequest: modelRequest{
		Sender: Sender{Tokens: "clock", Owner: fmt.Sprint("owner ", who), Channel: fmt.Sprint("channel ", who)},
		id:     fmt.Sprintf("%012d", len(tr.askers)),
		ttl:    pick[int64](r, 1000, 30_000, 30_000, 30_000, 65_000), delay: pick[int64](r, 0, 10_000, 10_000),
		label: pick(r, "", "", "", "", "", "a label"),
	}}
	name := tr.someName()
	switch name {
	case "mixed":
		a.Kind = pick(r, Kind{}, Kind{MinHold: time.Second}, Kind{Permits: 2}, Kind{Permits: 3}, Kind{Permits: 3},
			Kind{Shared: true}, Kind{Shared: true}, Kind{Shared: true})
	case "timed":
		a.MinHold = pick(r, 0, 0, 300*time.Millisecond, 2*time.Second, 80*time.Second)
	case "turns", "counted turns":
		a.Kind = pick(r, Kind{}, Kind{}, Kind{}, Kind{}, Kind{}, Kind{Shared: true})
		a.cohort = a.Kind == Kind{} && r.IntN(4) > 0
	}
	if strings.HasPrefix(name, "counted") && who > 1 || name == "mixed" && r.IntN(50) == 0 {
		a.Tokens = "counter"
	}
	if name != "calm" && r.IntN(5) > 0 {
		a.period = min(a.ttl, 3000)
	}
	switch r.IntN(40) {
	case 0:
		a.minToken = tr.world.micros + pick[int64](r, -5, 5, 100e6)
	case 1:
		a.seen = tr.someSighting(name)
	case 2:
		a.minToken = pick(r, 0, 0, 0, keys.MaxToken-1)
	}
	a.cohort = a.cohort && a.minToken == 0 && a.period > 0
	terms := NewTerms(Terms{Sender: a.Sender, Kind: a.Kind, TTL: ms(a.ttl), Delay: ms(a.delay)})
	a.claim = &Claim{Terms: terms, Key: [1]string{name}, ID: a.id}
	tr.askers = append(tr.askers, a)
	return a
}

// someSighting is mostly of the name's own record.
func (tr *trial) someSighting(name string) Sighting {
	m := tr.names[name]
	right := Sighting{Birth: m.birth, Token: m.token}
	return pick(tr.random, right, right, right, right, right, Sighting{}, Sighting{Birth: 1}, Sighting{Birth: m.birth, Token: m.token + 1})
}

// someAsker favours those that hold a name or a place.
func (tr *trial) someAsker() *asker {
	m := tr.names[tr.someName()]
	id := m.spent
	if len(m.holders) > 0 {
		id = pick(tr.random, m.holders...).id
	}
	if len(m.line) > 0 && tr.random.IntN(2) == 0 {
		id = pick(tr.random, m.line...).id
	}
	if len(m.line) > 0 && m.line[0].passed && m.line[0] != m.lastPassed && tr.random.IntN(2) == 0 { // which is rare
		id = m.line[0].id
	}
	if i := slices.IndexFunc(tr.askers, func(a *asker) bool { return a.id == id }); i >= 0 && tr.random.IntN(5) > 0 {
		return tr.askers[i]
	}
	return pick(tr.random, tr.askers...)
}

// plainly makes an answer comparable with the model's.
func plainly(done func(Answer)) func(Answer) {
	return func(a Answer) {
		if a.Err != nil && strings.Contains(a.Err.Error(), errNoTokens.Error()) {
			a.Err = errNoTokens
		}
		done(a)
	}
}

func (tr *trial) nextMove() move {
	r := tr.random
	kind := r.IntN(23)
	if kind < 6 || len(tr.askers) == 0 {
		a := tr.newAsker()
		name := a.claim.Key[0]
		wish := Wish{Label: a.label, MinToken: a.minToken, Waits: a.period > 0}
		if a.cohort {
			wish.Turn = time.Second
		}
		return newMove(fmt.Sprintf("grant %s %+v", name, a.modelRequest),
			func(done func(Answer)) *batch.Op { return a.claim.Grant(wish, a.seen, plainly(done)) },
			func() Answer { return tr.names[name].grant(a.modelRequest) })
	}

	a := tr.someAsker()
	name := a.claim.Key[0]
	if h := tr.names[name].holder(a.id); h != nil && r.IntN(10) > 0 {
		if a.token = h.Token; a.cohort {
			a.token = min(a.token+pick[int64](r, 0, 1, 1, 2, tokensPerTurn+1), keys.MaxToken)
		}
	}
	token, text := a.token, fmt.Sprint(name, " ", a.id, " ", a.token)
	switch {
	case kind < 10:
		beat, seen := r.Int64N(1e7), tr.someSighting(name)
		return newMove("heartbeat "+text,
			func(done func(Answer)) *batch.Op {
				return a.claim.Heartbeat(time.Duration(beat)*time.Microsecond, seen, batch.Normal, plainly(done))
			},
			func() Answer {
				return tr.names[name].heartbeat(&a.modelRequest, millis(a.claim.Terms.Period()), beat, seen)
			})
	case kind < 14:
		floor := pick(r, 0, 0, 0, 0, 0, 0, 0, 500, tr.world.micros+100e6)
		return newMove(fmt.Sprint("release ", text, " floor ", floor),
			func(done func(Released)) *batch.Op { return a.claim.Release(token, floor, done) },
			func() Released { return tr.names[name].release(&a.modelRequest, a.id, token, floor) })
	case kind < 16 && a.cohort && r.IntN(4) > 0:
		label := pick(r, "", "a member's label")
		return newMove("renew "+text+" as "+label,
			func(done func(Renewal)) *batch.Op { return a.claim.Renew(token, []string{label}, time.Time{}, done) },
			func() Renewal { return tr.names[name].renewMember(a.id, token, label) })
	case kind < 16:
		return newMove("renew "+text,
			func(done func(Renewal)) *batch.Op { return a.claim.Renew(token, nil, time.Time{}, done) },
			func() Renewal { return tr.names[name].renew(a.id, token) })
	case kind < 17 && r.IntN(2) == 0:
		return newMove("revoke "+text,
			func(done func(bool)) *batch.Op {
				return &batch.Op{Script: revokeScript, Shared: []string{"revocations"}, Keys: a.claim.Key[:], Args: []any{token},
					Done: func(r batch.Result) { done(r.Reply == "revoked") }}
			},
			func() bool { return tr.names[name].revoke(token) })
	case kind > 20 && a.Limit() == 1:
		return tr.retake(a)
	case kind == 20:
		return tr.resume(a)
	}
	return pick(r, tr.sent[max(len(tr.sent)-pick(r, 1, 5, 50), 0):]...) // a repeat, or a late copy
}

func (tr *trial) resume(exporter *asker) move {
	a, e := tr.newAsker(), new(*exporter)
	a.claim.Key = exporter.claim.Key
	wish := Wish{Label: a.label, MinToken: a.minToken}
	return newMove(fmt.Sprintf("resume %+v as %+v", *e, a.modelRequest),
		func(done func(Answer)) *batch.Op { return a.claim.Resume(wish, e.id, e.token, plainly(done)) },
		func() Answer { return tr.names[e.claim.Key[0]].resume(a.modelRequest, e) })
}

// retake takes back a lease that the name once had, or one that only an earlier server knew.
func (tr *trial) retake(a *asker) move {
	r, grantedAt := tr.random, a.grantedAt
	if a.token == 0 || r.IntN(2) == 0 {
		if a = tr.newAsker(); a.Limit() > 1 {
			return tr.inspect(a.claim.Key[0])
		}
		grantedAt = tr.world.micros - pick[int64](r, 0, 500e3, 50e6)
		a.token = pick(r, grantedAt, grantedAt, tr.names[a.claim.Key[0]].token+1, 7)
	}
	name, token, notAfter := a.claim.Key[0], min(a.token, keys.MaxToken), tr.world.now()+pick[int64](r, 0, 30_000, 30_000, 30_000)
	var got Renewal
	op := a.claim.retake(nil, Retake{Token: token, Label: a.label, Hold: a.MinHold}, grantedAt, notAfter, func(r Renewal) { got = r })
	return move{fmt.Sprint("retake ", name, " ", a.id, " ", token, " granted at ", grantedAt), op, func(result batch.Result) error {
		op.Done(result)
		m := tr.names[name]
		want := m.renewMember(a.id, token, a.label)
		_, undo := m.follow(a.id, token)
		if may, must := m.mayRetake(a.id, token, grantedAt, notAfter); want.Loss != "" && (must || may && got.Retaken) {
			want = Renewal{Retaken: true}
			m.retake(a.modelRequest, token)
		} else if want.Loss == "" {
			if result.Reply == "renewed" && tr.rdb.HGet(tr.t.Context(), name, "e").Val() == fmt.Sprint(a.id, " ", token, " ", m.now()) {
				m.endedToken = 0 // the shortcut keeps no earlier token, which only makes a waiter wait longer
			}
			m.end(a.id, token)
		} else {
			undo()
		}
		if got != want {
			return fmt.Errorf("the script replied %v, and the model %+v", result.Reply, want)
		}
		return nil
	}}
}

func (tr *trial) holders(name string) move {
	return newMove("holders "+name, func(done func([]Status)) *batch.Op {
		return &batch.Op{Script: holdersScript, Keys: []string{name}, Done: func(r batch.Result) {
			holders, _ := ReadHolders(r.Reply)
			done(holders)
		}}
	}, func() []Status { return tr.names[name].statuses() })
}

func (tr *trial) inspect(name string) move {
	return newMove("inspect "+name, func(done func(Status)) *batch.Op {
		return &batch.Op{Script: inspectScript, Keys: []string{name}, Done: func(r batch.Result) {
			status, _ := ReadStatus(r.Reply)
			status.Pinned = false
			done(status)
		}}
	}, func() Status { return tr.names[name].status() })
}

func conditions(pinning, settling bool) string {
	flags := map[bool]string{true: "p"}[pinning] + map[bool]string{true: "s"}[settling]
	if flags == "" {
		return ""
	}
	return flags + "  "
}

// run sends moves as one call of their script.
func (tr *trial) run(moves ...move) error {
	var names []string
	var args []any
	for _, shared := range moves[0].op.Shared {
		args = append(args, shared)
	}
	for _, m := range moves {
		names, args = append(names, m.op.Keys...), append(args, m.op.Args...)
	}
	subscribed := ""
	for channel, up := range tr.world.subscribed {
		if up {
			subscribed += channel
		}
	}
	args = append(args, conditions(tr.world.pinning, tr.world.settling), tr.world.micros/1e6, tr.world.micros%1e6, subscribed)
	out, err := tr.scripts[moves[0].op.Script].Run(tr.t.Context(), tr.rdb, names, args...).Slice()
	if err != nil {
		tr.t.Fatal(err)
	}

	tr.world.placesLeft, tr.world.published, tr.world.looked = placesPerScript, []string{}, nil
	for i, m := range moves {
		tr.log = append(tr.log, fmt.Sprint(tr.world.micros, " ", m.text))
		result := batch.Result{Reply: out[0].([]any)[i]}
		if r := reply.Read(result.Reply); r.IsText() && r.Text() == "error" {
			result = batch.Result{Err: batch.ScriptError(r.Text())}
		}
		if err := m.check(result); err != nil {
			return err
		}
	}
	if fmt.Sprint(out[1]) != fmt.Sprint(tr.world.published) {
		return fmt.Errorf("the script published %q, and the model %q", out[1], tr.world.published)
	}
	for r := reply.Read(out[2]); r.More(); {
		r.Array(func(r *reply.Reader) { name := r.Text(); tr.expiries[name] = r.Int() })
	}
	return nil
}

var pinnedState = regexp.MustCompile(`^(1.|2)p`)

// checkRecord holds a name to L2 and L7: its counter is its last token, reserved or not, it has no
// stray fields, and its key lasts as long as it matters and not much longer.
func (tr *trial) checkRecord(name string, granted bool) error {
	m, now := tr.names[name], tr.world.now()
	fields := tr.rdb.HGetAll(tr.t.Context(), name).Val()
	if granted && fields["n"] != decimal(m.lastReserved) {
		return fmt.Errorf("the counter is %q after token %d", fields["n"], m.lastReserved)
	}
	state := fields["s"]
	for _, field := range strings.Fields("s n o > < b p e g") {
		delete(fields, field)
	}
	if m.floor > 0 {
		delete(fields, "f")
	}
	if m.wide {
		delete(fields, "h")
	}
	expiry, set := tr.expiries[name]
	needed := max(m.token, m.floor) / 1000
	for _, h := range m.holders {
		needed = max(needed, h.countsUntil())
		if m.wide {
			delete(fields, fmt.Sprint("#", h.Slot))
			delete(fields, "$"+h.id)
		} else if h.label != "" {
			delete(fields, "l")
		}
	}
	slack := int64(105_000)
	if m.wide { // its tally may still allow for a holder that has left
		slack += 80_000
	}
	switch {
	case m.stored && m.wide != strings.HasPrefix(state, "2"):
		return fmt.Errorf("the state is %q, and the name needs format 2: %v", state, m.wide)
	case len(fields) != 4*len(m.line):
		return fmt.Errorf("a line of %d has the fields %q", len(m.line), fields)
	case !m.stored:
		return nil
	case granted && tr.world.pinning && len(m.counted()) > 0 && expiry != 0:
		return fmt.Errorf("a key that was granted near to eviction expires at %d", expiry)
	case pinnedState.MatchString(state) && set && expiry == 0 && len(m.holders) > 0:
		return nil
	case !set || m.kept != (expiry == 0):
		return fmt.Errorf("the key's expiry is %d (set: %v), and the counter is kept: %v", expiry, set, m.kept)
	case !m.kept && (expiry <= needed || expiry > max(needed, now)+slack):
		return fmt.Errorf("the key expires at %d, and is needed until %d", expiry, needed)
	}
	return nil
}

func (tr *trial) forget(name string) {
	tr.rdb.Del(tr.t.Context(), name)
	tr.names[name] = &modelName{world: &tr.world, abandoned: map[int]bool{}}
	delete(tr.expiries, name)
}

// disturb moves the clock, mostly forwards, and now and then changes something else.
func (tr *trial) disturb() {
	r := tr.random
	tr.world.micros += pick[int64](r, 0, 1, 999, 20e3, 20e3, 100e3, 100e3, 250e3)
	switch r.IntN(100) {
	case 0, 1, 2, 3, 4:
		tr.world.micros += pick[int64](r, -5e3, 1e6, 3e6, 3e6, 10e6, 30e6, 40e6, 90e6)
	case 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16:
		channel := fmt.Sprint("channel ", r.IntN(4))
		tr.world.subscribed[channel] = !tr.world.subscribed[channel]
	case 17:
		tr.forget(tr.someName())
	case 19, 20, 21:
		tr.world.pinning, tr.world.settling = r.IntN(3) == 0, r.IntN(5) == 0
	case 18: // a record need not have a counter
		name := tr.someName()
		tr.rdb.HDel(tr.t.Context(), name, "n")
		tr.names[name].lastReserved = 0
	}
	for name, expiry := range tr.expiries {
		if expiry != 0 && expiry < tr.world.now() {
			tr.forget(name)
		}
	}
}

func (tr *trial) step() error {
	tr.disturb()
	first := tr.nextMove()
	tr.sent = append(tr.sent, first)
	moves := []move{first}
	for _, m := range tr.sent[max(len(tr.sent)-12, 0):] {
		if m.op.Script == first.op.Script && slices.Equal(m.op.Shared, first.op.Shared) && tr.random.IntN(4) == 0 {
			moves = append(moves, m)
		}
	}
	name := first.op.Keys[0]
	before := tr.names[name].grants
	if err := tr.run(moves...); err != nil {
		return err
	}
	look := pick(tr.random, tr.inspect, tr.inspect, tr.holders)
	return errors.Join(tr.run(look(name)), tr.names[name].checkLimits(), tr.checkRecord(name, tr.names[name].grants != before))
}

// disagreement returns the first difference between the model and the scripts,
// in which sound is replaced by broken.
func disagreement(t *testing.T, rdb *redis.Client, names []string, firstSeed, seeds uint64, sound, broken string) error {
	scripts, replaced := map[*batch.Script]*redis.Script{}, sound == ""
	for name, script := range map[string]*batch.Script{
		"grant": grantScript, "heartbeat": heartbeatScript, "renew": renewScript,
		"release": releaseScript, "revoke": revokeScript, "inspect": inspectScript,
		"retake": retakeScript, "resume": resumeScript, "holders": holdersScript,
	} {
		source := strings.Replace(lua.Script("lease/"+name), "placesLeft = 128", fmt.Sprint("placesLeft = ", placesPerScript), 1)
		const estimate = "math.floor(fields / 4) - 2"
		if name == "grant" && !strings.Contains(source, estimate) {
			t.Fatalf("tokensToReserve no longer has %q", estimate)
		}
		source = strings.Replace(source, estimate, fmt.Sprint(tokensPerTurn), 1)
		replaced = replaced || strings.Contains(source, sound)
		scripts[script] = redis.NewScript(fmt.Sprintf(sandbox, strings.Replace(source, sound, broken, 1)))
	}
	if !replaced {
		t.Fatalf("no script has %q", sound)
	}
	for seed := firstSeed; seed < firstSeed+seeds; seed++ {
		tr := &trial{
			t: t, rdb: rdb, scripts: scripts, random: rand.New(rand.NewPCG(seed, 0)), drawn: names,
			world: world{micros: 1798199307618944, subscribed: map[string]bool{}},
			names: map[string]*modelName{}, expiries: map[string]int64{},
		}
		for _, name := range names {
			tr.forget(name)
		}
		for step := range stepsPerSeed {
			if err := tr.step(); err != nil {
				return fmt.Errorf("seed %d, step %d: %w, after\n%s", seed, step, err, strings.Join(tr.log[max(len(tr.log)-20, 0):], "\n"))
			}
		}
	}
	return nil
}

// Run it long with -seeds 5000.
func TestScriptsMatchTheModel(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, s *servers.Server) {
		seeds := *seeds
		if s.Miniredis() != nil {
			seeds = 1
		}
		for _, names := range [][]string{exclusiveNames, everyKindNames, cohortNames} {
			if err := disagreement(t, servertest.Client(t, s), names, 0, seeds, "", ""); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestModelCatchesBrokenScripts(t *testing.T) {
	t.Parallel()
	rdb := servertest.Client(t, servertest.Real(t))
	type breakage struct {
		sound, broken string
		firstSeed     uint64 // one that is known to catch it, to save the search
	}
	catches := func(names []string, breakages map[string]breakage) {
		for what, b := range breakages {
			err := disagreement(t, rdb, names, b.firstSeed, 100, b.sound, b.broken)
			if err == nil {
				t.Errorf("not caught: %s", what)
			}
			t.Logf("%s: %.18v", what, err)
		}
	}
	catches(exclusiveNames, map[string]breakage{
		"no takeover delay":                              {"expiresAt(holder) + holder.delay,", "expiresAt(holder),", 0},
		"an expired lease is extended":                   {"PROVISIONAL) and nowMillis < expiresAt(holder)", "PROVISIONAL)", 0},
		"a settling server grants":                       {"while not settling and ", "while ", 0},
		"a lease is taken back over an unexpired holder": {"if nowMillis < math.max(expiresAt(holder), holder.holdUntil) then", "if false then", 0},
		"a lease is taken back over a later grant":       {"return record.token < grantedAt + SLACK and (not record.kept or", "return (true or", 0},
		"a lease is taken back too late":                 {"if nowMillis >= notAfter + 0 then return loss end", "", 0},
		"a key keeps its expiry near to eviction":        {"record.kept or record.pinned then return", "record.kept then return", 0},
		"the floor is ignored":                           {"record.floor + 1,", "0,", 0},
		"anyone's release frees the name":                {"record.holder.id == id and ", "", 0},
		"a newcomer jumps an uncleared line":             {"stoppedShort and UNFINISHED or CLEAR", "CLEAR", 0},
		"a place that is back has no turn":               {"if wasPassedOver(earlier) then", "if false then", 35},
		"a place is left behind":                         {"if place then removePlace(record, place) end", "", 0},
		"a hand-off lasts a full TTL":                    {"PROVISIONAL, place.expires,", "PROVISIONAL, nowMillis + place.ttl,", 0},
		"the shortcut grants a spent id":                 {" or lastId == id then", " then", 18},
		"the shortcut sets no expiry":                    {"if keyExpiry(last / 1000, 0) < expiry then", "if last == 0 then", 4},
		"the shortcut renews an expired lease":           {" or plainNow >= since + ttl", "", 8},
	})
	catches(cohortNames, map[string]breakage{
		"a cohort's tokens are not reserved": {"least + reserved - record.counter))", "least - record.counter)) + reserved", 0},
		"a successor ignores the block":      {"math.max(record.counter + 1, ", "math.max(", 0},
		"a member goes beyond the block":     {" and token <= record.counter", "", 0},
		"a member keeps the earlier label":   {"if followed then", "if false then", 0},
	})
	catches(everyKindNames, map[string]breakage{
		"a newcomer's limit is ignored":   {"count < limit and ", "", 0},
		"the holders' limits are ignored": {" and count < least", "", 0},
		"a reader passes a writer":        {"if not admits(record, due.limit) then return BLOCKED", "if not admits(record, due.limit) then return CLEAR", 0},
		"a release ends a minimum hold":   {"and nowMillis < holder.holdUntil then", "and false then", 0},
		"an unseen grant keeps its hold":  {"if holder.token == token and nowMillis", "if nowMillis", 5},
		"collecting starts no hold":       {"if holder.phase == PROVISIONAL and hold > 0 then", "if false then", 6},
		"a handle works twice":            {"if predecessor then call('HDEL', record.key, '$' .. predecessor.id) end", "", 0},
		"a sighting forgets a holder":     {"math.max(record.latest, ends)", "ends", 0},
	})
}
