package calls

import (
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/joint"
)

// The scripts of lua/job, which carry a store's operation. Its arguments and its reply are the store's own affair.

var (
	beginScript  = batch.ForMany("job/begin").Growing().Joining()
	finishScript = batch.ForMany("job/finish").Growing().Joining()
	passScript   = batch.ForMany("job/pass").Growing()
)

var errNoVerdict = errors.New("unexpected reply from Redis: it has no part for the store")

// part returns the result of one of the operations that a script ran, or nil if it has no reply.
func part(whole batch.Result, i int) *batch.Result {
	replies, _ := whole.Reply.([]any)
	if i >= len(replies) {
		return nil
	}
	whole.Reply = replies[i]
	return &whole
}

// MustPart reports whether Redis did not run a job's script, but may run its operations one by one.
func MustPart(r batch.Result) bool {
	return r.Err != nil && !r.MaybeApplied && (errors.Is(r.Err, batch.ErrApart) || errors.Is(r.Err, batch.ErrNearlyFull) ||
		redis.IsTryAgainError(r.Err) || redis.IsPermissionError(r.Err) || redis.HasErrorPrefix(r.Err, "CROSSSLOT"))
}

// Begin is grant, which Claim.Grant made with done, and opens the name's checkpoint too if it is
// granted. If they must part, it gives grant to submit instead.
func Begin(grant *batch.Op, own batch.Policy, store *joint.Store, name string, submit func(*batch.Op), done func(Answer)) *batch.Op {
	return &batch.Op{
		Script: beginScript, Shared: slices.Concat(store.Settings, grant.Shared), Keys: slices.Concat(grant.Keys, store.Keys(name)), Args: grant.Args,
		Confirm: true, Policy: new(own.And(store.Policy)), Rank: batch.Confirmed, Overdue: grant.Overdue,
		Done: func(r batch.Result) {
			granted := part(r, 0)
			switch {
			case MustPart(r):
				submit(grant)
			case granted == nil:
				r.Reply = nil
				done(ReadAnswer(r))
			default:
				if own.Replicas == 0 { // then only the store has asked
					granted.Unconfirmed = nil
				}
				answer := ReadAnswer(*granted)
				if r.Unconfirmed == nil && answer.Kind == AnswerGranted {
					answer.Opened = part(r, 1)
				}
				done(answer)
			}
		},
	}
}

// Finish is the store's put, and then the claim's release with the put's token.
func (c *Claim) Finish(put *batch.Op, store *joint.Store) *batch.Op {
	t := c.Terms
	return &batch.Op{
		Script: finishScript, Shared: append(slices.Clip(put.Shared), t.Channel, t.Tokens, t.kindWord()),
		Keys: slices.Concat(c.Key[:], put.Keys), Args: slices.Concat([]any{c.ID}, put.Args),
		Size: put.Size, Confirm: true, Policy: &store.Policy, Rank: batch.Confirmed,
	}
}

// ReadFinish returns the put's result. If the release ran, it returns its answer and floor too.
func ReadFinish(r batch.Result) (saved batch.Result, released *Released, floor int64) {
	if answer := part(r, 2); answer != nil {
		floor, _ = part(r, 1).Reply.(int64) // without it, the holder sends the floor itself
		released = new(readReleased(*answer))
	}
	return verdict(r), released, floor
}

// Pass is the store's put, and then its fence for the next token.
func Pass(put *batch.Op, store *joint.Store) *batch.Op {
	return &batch.Op{
		Script: passScript, Shared: put.Shared, Keys: put.Keys, Args: put.Args,
		Size: put.Size, Confirm: true, Policy: &store.Policy, Rank: batch.Confirmed,
	}
}

// ReadPass returns the put's result, and the fence's if it is fit for use.
func ReadPass(r batch.Result) (saved batch.Result, opened *batch.Result) {
	if r.Unconfirmed == nil {
		opened = part(r, 1)
	}
	return verdict(r), opened
}

func verdict(r batch.Result) batch.Result {
	switch saved := part(r, 0); {
	case r.Err != nil:
		return r
	case saved == nil:
		return batch.Result{Err: errNoVerdict, MaybeApplied: true}
	default:
		return *saved
	}
}
