package batch

import "strconv"

// encode lays out a script call as lua/batch.lua reads it. It moves the early
// operations to the front of ops, which is then the order of the replies.
func (b *Batcher) encode(ops []*Op, source bool) []any {
	keyCount, argCount, early := 0, len(b.opts.Shared), 0
	for i, op := range ops {
		keyCount += len(op.Keys)
		argCount += 1 + len(op.Args)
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

	var word any
	for i, op := range ops {
		if i == 0 || !sameShape(op, ops[i-1]) {
			word = op.Name + " " + strconv.Itoa(len(op.Keys)) + " " + strconv.Itoa(len(op.Args))
		}
		args = append(append(args, word), op.Args...)
	}
	return args
}

func sameShape(a, b *Op) bool {
	return a.Name == b.Name && len(a.Keys) == len(b.Keys) && len(a.Args) == len(b.Args)
}
