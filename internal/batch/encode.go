package batch

import "strconv"

// encode lays out a script call as lua/batch.lua reads it. It moves the early
// operations to the front of ops, which is then the order of the replies.
func (b *Batcher) encode(ops []*Op, source bool) []any {
	keyCount, argCount, early := 0, len(b.opts.Shared)+4, 0 // with room for two runs
	for i, op := range ops {
		keyCount += len(op.Keys)
		argCount += len(op.Args)
		if op.Early {
			copy(ops[early+1:], ops[early:i])
			ops[early] = op
			early++
		}
	}

	args := make([]any, 0, 3+keyCount+argCount)
	if source {
		args = append(args, "eval", b.opts.Script, keyCount)
	} else {
		args = append(args, "evalsha", b.sha, keyCount)
	}
	for _, op := range ops {
		for _, key := range op.Keys {
			args = append(args, key)
		}
	}
	args = append(args, b.opts.Shared...)

	for len(ops) > 0 {
		first, run := ops[0], 1
		for run < len(ops) && sameShape(first, ops[run]) {
			run++
		}
		args = append(args, first.Name+" "+strconv.Itoa(len(first.Keys))+" "+strconv.Itoa(len(first.Args)), run)
		for _, op := range ops[:run] {
			args = append(args, op.Args...)
		}
		ops = ops[run:]
	}
	return args
}

func sameShape(a, b *Op) bool {
	return a.Name == b.Name && len(a.Keys) == len(b.Keys) && len(a.Args) == len(b.Args)
}
