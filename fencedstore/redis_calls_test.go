package fencedstore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestNumbersMayComeAsDoubles(t *testing.T) {
	t.Parallel()
	const token = 1<<53 - 1
	rdb := servertest.Client(t, servertest.Real(t))
	rdb.AddHook(servertest.EditReplies(servertest.AsDouble))
	store := newStore(t, rdb, fencedstore.Options{})
	put(t, store, write(token, 0, "a"), 1)
	if c, err := store.Fence(t.Context(), name, token); err != nil || c.Version != 1 || c.Token != token || c.Fence != token {
		t.Errorf("Fence = %+v, %v", c, err)
	}
	_, err := store.Put(t.Context(), write(1, 1, "stale"))
	if fenced, ok := errors.AsType[*fencedstore.FencedError](err); !ok || fenced.Max != token {
		t.Errorf("a stale Put = %v", err)
	}
}

func TestReplyOfTheWrongTypeIsAnError(t *testing.T) {
	t.Parallel()
	var spoiler servertest.Spoiler
	ctx, rdb := t.Context(), servertest.Client(t, servertest.Real(t))
	rdb.AddHook(servertest.EditReplies(spoiler.Edit))
	store := newStore(t, rdb, fencedstore.Options{Keep: 2})
	const secret = "what the user said"
	put(t, store, write(5, 0, secret), 1)
	put(t, store, write(5, 1, secret), 2)

	for _, c := range []struct {
		what   string
		writes bool
		call   func() error
	}{
		{"Get", false, func() error { return second(store.Get(ctx, name)) }},
		{"History", false, func() error { return second(store.History(ctx, name, fencedstore.Query{})) }},
		{"Fence", true, func() error { return second(store.Fence(ctx, name, 5)) }},
		{"a stale Fence", true, func() error { return second(store.Fence(ctx, name, 4)) }},
		{"Put", true, func() error { return second(store.Put(ctx, write(5, fencedstore.AnyVersion, secret))) }},
		{"a stale Put", true, func() error { return second(store.Put(ctx, write(4, 0, secret))) }},
		{"Delete", true, func() error { return second(store.Delete(ctx, write(5, fencedstore.AnyVersion, ""))) }},
	} {
		missed := spoiler.EachSpoiled(func() error {
			err := c.call()
			if text := fmt.Sprint(err); !strings.Contains(text, "unexpected reply") || strings.Contains(text, secret) ||
				errors.Is(err, fencedstore.ErrUnknownOutcome) != c.writes {
				return nil
			}
			return err
		})
		if len(missed) > 0 {
			t.Errorf("%s did not report these misreads rightly: %+v", c.what, missed)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func TestHooksPrintNoCheckpoint(t *testing.T) {
	t.Parallel()
	const secret = "what-the-user-said"
	var printed strings.Builder
	rdb := servertest.Client(t, servertest.Real(t))
	rdb.AddHook(servertest.AfterPipeline(func(cmd redis.Cmder) {
		fmt.Fprintln(&printed, cmd.String())
		for _, arg := range cmd.Args() {
			// As redisotel prints an argument: bytes as they are, and what it does not know through fmt.
			if raw, ok := arg.([]byte); ok {
				arg = string(raw)
			}
			fmt.Fprintln(&printed, arg)
		}
	}))
	store := newStore(t, rdb, fencedstore.Options{})
	put(t, store, write(1, 0, secret), 1)
	wantStored(t, store, 1, secret)
	text := printed.String()

	if strings.Contains(text, secret) || strings.Contains(text, fmt.Sprintf("%d", []byte(secret))) {
		t.Error("a hook printed the checkpoint")
	}
	if !strings.Contains(text, "[18 bytes]") {
		t.Error("no hook printed the checkpoint's length")
	}
}

func TestL9LoweredKeepDropsABoundedNumberASave(t *testing.T) {
	t.Parallel()
	rdb := servertest.Client(t, servertest.Real(t))
	long, short := newStore(t, rdb, fencedstore.Options{Keep: 300}), newStore(t, rdb, fencedstore.Options{Keep: 1})
	version := int64(0)
	saveNext := func(s fencedstore.Store) {
		put(t, s, write(1, version, fmt.Sprint(version+1)), version+1)
		version++
	}
	for range 300 {
		saveNext(long)
	}
	for _, want := range []int{301 - 256, 1, 1} {
		saveNext(short)
		list, err := short.History(t.Context(), name, fencedstore.Query{})
		must(t, err)
		if fields := rdb.HLen(t.Context(), dataKey).Val(); len(list) != want || fields != int64(2*want) {
			t.Fatalf("%d checkpoints are kept, in %d fields; want %d", len(list), fields, want)
		}
		for i, c := range list {
			if c.Version != version-int64(i) || string(c.Data) != fmt.Sprint(c.Version) {
				t.Fatalf("checkpoint %d is version %d, and holds %q", i, c.Version, c.Data)
			}
		}
	}
}

// A Writer's key lets the script skip the window, but only at the version that
// the key was made for. A wrapped store gets the same keys.
func TestS4WritersKeyIsKnownAtAnyOtherVersion(t *testing.T) {
	t.Parallel()
	store := &recording{Store: newStore(t, servertest.Client(t, servertest.Real(t)), fencedstore.Options{})}
	w := open(t, store, fencedstore.Static(name, 1))
	for version := range int64(21) {
		save(t, w, "x", version+1)
	}
	for _, age := range []int{0, 19} {
		again := store.writes[20-age]
		for _, again.Expect = range []int64{again.Expect, 21, fencedstore.AnyVersion} {
			put(t, store.Store, again, int64(21-age))
		}
	}
	wantStored(t, store, 21, "x")
}

type recording struct {
	fencedstore.Store
	writes []fencedstore.Write
}

func (s *recording) Put(ctx context.Context, w fencedstore.Write) (int64, error) {
	s.writes = append(s.writes, w)
	return s.Store.Put(ctx, w)
}
