package worker

import (
	"context"
	"fmt"
	"regexp"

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
	NoTrigger     Defect = "no-trigger"     // the program's own tables are not protected
	CounterTokens Defect = "counter-tokens" // TokensCounter, where tokens must survive data loss
)

// rewrite is an edit to one script.
type rewrite struct {
	script      string
	pattern     *regexp.Regexp
	replacement string
}

var rewrites = map[Defect]rewrite{
	NoTokenCheck: {"store/put", regexp.MustCompile(`return token < record\.fence`), "return false"},
	MixedShards:  {"probe/look", regexp.MustCompile(`redis\.call\('HLEN', KEYS\[2\]\)`), "1"},
	NoLimit:      {"lease/grant", regexp.MustCompile(`return count < limit and`), "return limit > 1 and least > 1 or count < limit and"},
	NoSettling:   {"probe/info", regexp.MustCompile(`redis\.pcall\('INFO', section\)`), "false"},
	NoOwnerCheck: {"lease/release", regexp.MustCompile(`record\.holder\.id == id and `), ""},
}

// install makes rdb run the flawed script wherever fencepost asks for the real one.
func (d Defect) install(rdb redis.UniversalClient) error {
	r, ok := rewrites[d]
	if !ok {
		return nil
	}
	sound := lua.Script(r.script)
	flawed := r.pattern.ReplaceAllString(sound, r.replacement)
	if flawed == sound {
		return fmt.Errorf("defect %s: %#q no longer matches the %s script: update faults/internal/worker/defect.go", d, r.pattern, r.script)
	}
	rdb.AddHook(swap{sound: flawed, redis.NewScript(sound).Hash(): redis.NewScript(flawed).Hash()})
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
