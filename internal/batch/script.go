package batch

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/lua"
)

// Script is one operation's Lua.
type Script struct {
	text                 func() scriptText // made at its first use, which most never have in a short process
	single, grows, joins bool
}

// scriptText has each string in an interface, as a command's arguments need it.
type scriptText struct{ source, digest any }

// ForMany returns the script of an operation such as "lease/grant", which can
// serve many Ops in one call. They must all have the same number of Args.
func ForMany(operation string) *Script {
	return newScript(func() string { return lua.Script(operation) })
}

// ForOne returns the script of an operation that serves one Op a call.
func ForOne(operation string) *Script {
	s := ForMany(operation)
	s.single = true
	return s
}

// Growing marks a script that adds data, and so is refused by a server that is near to evicting.
func (s *Script) Growing() *Script {
	s.grows = true
	return s
}

// Joining marks a script that works on the records of two families. A sharding proxy
// may keep those apart, so it fails with ErrApart unless they are known to share a server.
func (s *Script) Joining() *Script {
	s.joins = true
	return s
}

func newScript(read func() string) *Script {
	return &Script{text: sync.OnceValue(func() scriptText {
		source := read()
		sum := sha1.Sum([]byte(source))
		return scriptText{source, hex.EncodeToString(sum[:])}
	})}
}

// A call is bounded because Redis runs one script at a time, and every other
// client's renewal waits behind it.
const (
	maxCallOps  = 64
	maxCallSize = 128 << 10
)

// call is the operations of one run of a script.
type call struct {
	ops   []*Op
	size  int
	mixed bool // they have more than one name
}

func (c *call) fits(op *Op) bool {
	first := c.ops[0]
	return first.Script == op.Script && !op.Script.single && (first.Policy == op.Policy || first.Policy != nil && op.Policy != nil && *first.Policy == *op.Policy) &&
		slices.Equal(first.Shared, op.Shared) &&
		len(c.ops) < maxCallOps && c.size+op.Size <= maxCallSize && op.Size < largeSize
}

// gather divides operations into calls, one each if apart is set. It asks mayMix, at most once, before it
// puts different names together.
func gather(ops []*Op, apart bool, mayMix func() bool) (calls []call) {
	const lookBack = 8 // calls, which keeps this linear
	asked, allowed := false, false
next:
	for at, op := range ops {
		for i := len(calls) - 1; !apart && i >= max(len(calls)-lookBack, 0); i-- {
			c := &calls[i]
			if !c.fits(op) {
				continue
			}
			mixes := op.Keys[0] != c.ops[0].Keys[0]
			if mixes && !asked {
				asked, allowed = true, mayMix()
			}
			if !mixes || allowed {
				if len(c.ops) == 1 {
					c.ops = slices.Grow(c.ops, min(len(ops)-at, maxCallOps-1))
				}
				c.ops, c.size, c.mixed = append(c.ops, op), c.size+op.Size, c.mixed || mixes
				continue next
			}
		}
		calls = append(calls, call{ops: ops[at : at+1 : at+1], size: op.Size})
	}
	return calls
}

// command is a call as go-redis sends it.
type command struct{ *redis.Cmd }

// newCommand lays a call out as lua/lib/each.lua reads it.
func newCommand(last conditions, source bool) *command {
	c := last.call
	first := c.ops[0]
	keyCount := len(c.ops) * len(first.Keys)
	args := make([]any, 0, 4+keyCount+len(first.Shared)+len(c.ops)*len(first.Args))
	if source {
		args = append(args, "eval", first.Script.text().source, keyCount)
	} else {
		args = append(args, "evalsha", first.Script.text().digest, keyCount)
	}
	for _, op := range c.ops {
		for _, key := range op.Keys {
			args = append(args, key)
		}
	}
	for _, shared := range first.Shared {
		args = append(args, shared)
	}
	for _, op := range c.ops {
		args = append(args, op.Args...)
	}
	return &command{redis.NewCmd(context.Background(), append(args, last)...)}
}

// NoRetry stops go-redis from sending the command again after a broken connection.
func (*command) NoRetry() bool { return true }

// SetErr makes go-redis drop its connection to a replica that has lost its
// master, which it does only for the word READONLY.
func (c *command) SetErr(err error) {
	if err != nil && redis.HasErrorPrefix(err, "MASTERDOWN") {
		err = ScriptError("READONLY " + err.Error())
	}
	c.Cmd.SetErr(err)
}

// String is what a hook prints. It leaves out the reply, which may hold a checkpoint.
func (c *command) String() string {
	bare := redis.NewCmd(context.Background(), c.Args()...)
	bare.SetErr(c.Err())
	return bare.String()
}
