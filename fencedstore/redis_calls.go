package fencedstore

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/reply"
)

// This file turns calls into the arguments of lua/store, and its replies into
// results. The scripts' headers give both.

var (
	putScript     = batch.ForMany("store/put").Growing()
	deleteScript  = batch.ForMany("store/delete")
	fenceScript   = batch.ForMany("store/fence").Growing()
	getScript     = batch.ForMany("store/get")
	historyScript = batch.ForMany("store/history")
)

// scriptSettings are the shared arguments of the scripts that write.
func scriptSettings(s contract.Settings) []string {
	return []string{strconv.Itoa(s.Keep), millis(s.KeepFor), millis(s.FenceFor)}
}

// millis rounds a period up, and gives 0 for one that never ends.
func millis(d time.Duration) string {
	if d == 0 || d == Forever {
		return "0"
	}
	return strconv.FormatInt((d-1).Milliseconds()+1, 10)
}

// sealed is an argument that Redis receives whole, and that a go-redis hook
// prints as its length. Tracing hooks export every argument that they can print.
type sealed []byte

func (s sealed) MarshalBinary() ([]byte, error) { return s, nil }

func (s sealed) String() string { return "[" + strconv.Itoa(len(s)) + " bytes]" }

// verdict is the store's answer to a save or a delete.
type verdict struct {
	word    string
	fence   int64 // if word is fenced or lost
	version int64
}

// refusal is nil if the write was applied, now or before.
func (v verdict) refusal(w Write) error {
	switch v.word {
	case reused:
		return contract.Reused(w.Key)
	case fenced:
		return contract.AtVersion(&FencedError{Token: w.Token, Max: v.fence}, v.version)
	case lost:
		if !contract.IsWriterKey(w.Key, w.Expect) {
			return contract.ErrHalfLost
		}
		return contract.AtVersion(contract.Fell(&ConflictError{Expect: w.Expect, Current: v.version}, w.Token, v.fence), v.version)
	case conflict:
		return contract.AtVersion(&ConflictError{Expect: w.Expect, Current: v.version}, v.version)
	}
	return nil
}

const (
	applied  = "applied"
	repeated = "repeated"
	reused   = "reused"
	fenced   = "fenced"
	conflict = "conflict"
	lost     = "lost"
)

func (x *exchange) write(ctx context.Context, op string, w Write, entry contract.Entry) (v verdict, err error) {
	expect, origin := "any", ""
	if w.Expect != AnyVersion {
		expect = strconv.FormatInt(w.Expect, 10)
	}
	if contract.IsWriterKey(w.Key, w.Expect) {
		origin = "opened"
	} else if contract.IsKeyAt(w.Key, w.Expect) {
		origin = "fresh"
	}
	script, args := putScript, []any{w.Token, expect, sealed(entry[:]), origin, sealed(w.Data)}
	if op == contract.OpDelete {
		script, args = deleteScript, args[:len(args)-1]
	}
	err = x.send(ctx, script, len(w.Data), args, func(r *reply.Reader) {
		if !r.IsText() {
			v = verdict{word: applied, version: r.Int()}
			return
		}
		if v = (verdict{word: r.Text()}); v.word == fenced || v.word == lost {
			v.fence = r.Int()
		}
		v.version = r.Int()
		if !slices.Contains([]string{repeated, reused, fenced, conflict, lost}, v.word) {
			r.Reject()
		}
	})
	return v, err
}

func (x *exchange) fence(ctx context.Context, token int64) (Checkpoint, error) {
	c, refused, err := x.last(ctx, fenceScript, token)
	if refused {
		return Checkpoint{}, &FencedError{Token: token, Max: c.Fence}
	}
	return c, err
}

func (x *exchange) get(ctx context.Context) (Checkpoint, error) {
	c, _, err := x.last(ctx, getScript)
	return c, err
}

// last runs a script that returns the last checkpoint. If that is too large to
// travel among small calls, it asks again, with the size. A refusal sets only c.Fence.
func (x *exchange) last(ctx context.Context, script *batch.Script, args ...any) (c Checkpoint, refused bool, err error) {
	size, isLost := 0, false
	read := func(r *reply.Reader) {
		switch word := r.Text(); {
		case word == "found", word == "empty", word == lost:
			isLost = word == lost
			c = Checkpoint{Name: x.name, Version: r.Int(), Fence: r.Int()}
			if word == "found" {
				r.Array(func(r *reply.Reader) { c.readSlot(r, true) })
			}
		case word == "large" && size == 0:
			if size = int(r.Int()); size <= 0 {
				r.Reject()
			}
		case word == fenced && x.writes:
			c.Fence, refused = r.Int(), true
		default:
			r.Reject()
		}
	}
	if err = x.send(ctx, script, 0, append(slices.Clip(args), ""), read); err == nil && size > 0 {
		err = x.send(ctx, script, size, append(args, "sized"), read)
	}
	if err == nil && isLost {
		err = contract.ErrHalfLost
	}
	if err != nil {
		return Checkpoint{}, false, err
	}
	return c, refused, nil
}

// The most that a page of history weighs, unless it is a single checkpoint.
const (
	pageSize       = 512 << 10
	pageSizeNoData = 16 << 10
)

// history reads one page. If there is more, the page is not empty.
func (x *exchange) history(ctx context.Context, q Query) (page []Checkpoint, more bool, err error) {
	want, size, isLost := "bytes", pageSize, false
	if q.NoData {
		want, size = "", pageSizeNoData
	}
	err = x.send(ctx, historyScript, size, []any{q.Before, q.Limit, want}, func(r *reply.Reader) {
		word, version, fence := r.Text(), r.Int(), r.Int()
		r.Array(func(r *reply.Reader) {
			for ; r.More(); version-- {
				c := Checkpoint{Name: x.name, Version: version, Fence: fence}
				r.Array(func(r *reply.Reader) { c.readSlot(r, !q.NoData) })
				page = append(page, c)
			}
		})
		if more, isLost = word == "more" && len(page) > 0, word == lost; !more && !isLost && word != "end" {
			r.Reject()
		}
	})
	if err == nil && isLost {
		err = contract.ErrHalfLost
	}
	return page, more, err
}

// readSlot reads {token, savedAt, bytes if asked for}.
func (c *Checkpoint) readSlot(r *reply.Reader, withData bool) {
	c.Exists, c.Token, c.SavedAt = true, r.Int(), time.UnixMicro(r.Int())
	if withData {
		c.Data = append(c.Data, r.Text()...) // no bytes stay nil
	}
}
