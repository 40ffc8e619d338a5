package worker

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/lua"
)

// Defect is a flaw that a worker is given, to show that the suite catches it.
type Defect string

// The defects. The zero value is none.
const (
	NoTokenCheck  Defect = "no-token-check" // the store applies writes below the fence
	NoOwnerCheck  Defect = "no-owner-check" // anyone's release frees the name
	MixedShards   Defect = "mixed-shards"   // the probe always sees one server, so names of different shards share a script
	NoLimit       Defect = "no-limit"       // a request for a permit is granted however many hold one
	NoSettling    Defect = "no-settling"    // the client never learns of a new server, and so does not let it settle
	NoBlock       Defect = "no-block"       // a cohort is told of tokens that the counter has not passed
	NoVerdict     Defect = "no-verdict"     // an Update's release goes ahead of its save
	NoTrigger     Defect = "no-trigger"     // the program's own tables are not protected
	CounterTokens Defect = "counter-tokens" // TokensCounter, where tokens must survive data loss
)

// rewrite is an edit to some scripts.
type rewrite struct {
	scripts     string // separated by spaces
	pattern     *regexp.Regexp
	replacement string
}

var rewrites = map[Defect]rewrite{
	NoTokenCheck: {"store/put", regexp.MustCompile(`return token < record\.fence`), "return false"},
	MixedShards:  {"probe/look", regexp.MustCompile(`redis\.call\('HLEN', KEYS\[2\]\)`), "1"},
	NoLimit:      {"lease/grant", regexp.MustCompile(`return count < limit and`), "return limit > 1 and least > 1 or count < limit and"},
	NoSettling:   {"probe/info", regexp.MustCompile(`redis\.pcall\('INFO', section\)`), "false"},
	NoOwnerCheck: {"lease/release", regexp.MustCompile(`record\.holder\.id == id and `), ""},
	NoVerdict:    {"job/finish", regexp.MustCompile(`local verdict = put\(.*`), "local verdict = 0"},
	NoBlock: {"lease/grant lease/heartbeat lease/release job/begin job/finish",
		regexp.MustCompile(`least \+ reserved - record\.counter\)\)`), "least - record.counter)) + reserved"},
}

// install makes rdb run the flawed script wherever fencepost asks for the real one.
func (d Defect) install(rdb redis.UniversalClient) error {
	r, ok := rewrites[d]
	if !ok {
		return nil
	}
	swaps := swap{}
	for script := range strings.FieldsSeq(r.scripts) {
		sound := lua.Script(script)
		flawed := r.pattern.ReplaceAllString(sound, r.replacement)
		if flawed == sound {
			return fmt.Errorf("defect %s: %#q no longer matches the %s script: update faults/internal/worker/defect.go", d, r.pattern, script)
		}
		if d == NoVerdict {
			rdb.AddHook(ahead{digest: redis.NewScript(sound).Hash(), flawed: flawed})
			return nil
		}
		swaps[sound], swaps[redis.NewScript(sound).Hash()] = flawed, redis.NewScript(flawed).Hash()
	}
	rdb.AddHook(swaps)
	return nil
}

// swap is a go-redis hook that replaces the script, or digest, of EVAL and EVALSHA.
type swap map[string]string

func (s swap) apply(cmd redis.Cmder) {
	if args := cmd.Args(); cmd.Name() == "eval" || cmd.Name() == "evalsha" {
		if script, _ := args[1].(string); s[script] != "" {
			args[1] = s[script]
		}
	}
}

func (swap) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s swap) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		s.apply(cmd)
		return next(ctx, cmd)
	}
}

func (s swap) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			s.apply(cmd)
		}
		return next(ctx, cmds)
	}
}

// ahead is a go-redis hook that runs a flawed script before each EVALSHA of the real one.
type ahead struct{ digest, flawed string }

func (ahead) DialHook(next redis.DialHook) redis.DialHook { return next }

func (a ahead) precede(ctx context.Context, cmd redis.Cmder, run redis.ProcessHook) {
	if args := cmd.Args(); cmd.Name() == "evalsha" && args[1] == a.digest {
		_ = run(ctx, redis.NewCmd(ctx, append([]any{"eval", a.flawed}, args[2:]...)...)) // the real one meets the same error
	}
}

func (a ahead) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		a.precede(ctx, cmd, next)
		return next(ctx, cmd)
	}
}

func (a ahead) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			a.precede(ctx, cmd, func(ctx context.Context, early redis.Cmder) error { return next(ctx, []redis.Cmder{early}) })
		}
		return next(ctx, cmds)
	}
}
