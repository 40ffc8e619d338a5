package fencedstore_test

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

// loadFixture stores a file, each of whose lines is a key, a field and a value.
func loadFixture(t *testing.T, rdb *redis.Client, file string) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + file)
	must(t, err)
	must(t, rdb.Del(t.Context(), recordKey, dataKey).Err())
	for line := range strings.Lines(string(text)) {
		var key, field, value string
		_, err := fmt.Sscanf(line, "%s %s %q", &key, &field, &value)
		must(t, err)
		must(t, rdb.HSet(t.Context(), key, field, value).Err())
	}
}

func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		const fence = 1767225600000019
		rdb := servertest.Client(t, server)
		loadFixture(t, rdb, "format1.txt")
		store := newStore(t, rdb, fencedstore.Options{Keep: 2})

		got, err := store.History(t.Context(), name, fencedstore.Query{})
		want := []fencedstore.Checkpoint{
			{Name: name, Exists: true, Version: 3, Token: fence - 1, Fence: fence, Data: []byte("third\x00\xff"), SavedAt: time.UnixMicro(1767225602000001)},
			{Name: name, Exists: true, Version: 2, Token: fence - 2, Fence: fence, Data: []byte("second"), SavedAt: time.UnixMicro(1767225601000000)},
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("History = %+v, %v\nwant %+v", got, err, want)
		}

		put(t, store, fencedstore.Write{Name: name, Token: 1, Key: "step-2", Data: []byte("second")}, 2)
		if version, err := store.Delete(t.Context(), fencedstore.Write{Name: name, Token: 1, Key: "clear"}); err != nil || version != 1 {
			t.Fatalf("a repeat of the fixture's delete = %d, %v", version, err)
		}
		_, err = store.Put(t.Context(), write(fence-1, 3, "stale"))
		wantError(t, err, fencedstore.ErrFenced)
		put(t, store, write(fence, 3, "fourth"), 4)
	})
}

func TestFormat1WithAKeepOpens(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb := servertest.Client(t, server)
		loadFixture(t, rdb, "format1-keep.txt")
		store := newStore(t, rdb, fencedstore.Options{})
		for version := int64(1); version < 4; version++ {
			put(t, store, write(7, version, "next"), version+1)
		}
		if got, err := store.History(t.Context(), name, fencedstore.Query{}); err != nil || len(got) != 3 {
			t.Fatalf("History = %+v, %v", got, err)
		}
	})
}

func TestUnreadableKeysAreRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb := servertest.Client(t, server)
		store := newStore(t, rdb, fencedstore.Options{})
		contents := func() map[string]string {
			all := map[string]string{}
			for _, key := range []string{recordKey, dataKey} {
				all[key] = rdb.Get(t.Context(), key).Val()
				maps.Copy(all, rdb.HGetAll(t.Context(), key).Val())
			}
			return all
		}
		for _, c := range []struct {
			damage []any
			says   string
		}{
			{[]any{"hset", recordKey, "format", 2}, "format 2, and this release knows only format 1"},
			{[]any{"hset", recordKey, "fence", "high"}, "damaged"},
			{[]any{"hset", recordKey, "retention", "1 2"}, "damaged"},
			{[]any{"hdel", recordKey, "format"}, "damaged"},
			{[]any{"set", recordKey, "a string"}, "holds something else"},
			{[]any{"set", dataKey, "a string"}, "holds something else"},
		} {
			loadFixture(t, rdb, "format1.txt")
			must(t, rdb.Do(t.Context(), c.damage...).Err())
			before := contents()

			w := write(1<<53-1, fencedstore.AnyVersion, "")
			_, putErr := store.Put(t.Context(), w)
			_, deleteErr := store.Delete(t.Context(), w)
			_, openErr := fencedstore.Open(t.Context(), store, fencedstore.Static(name, w.Token))
			_, getErr := store.Get(t.Context(), name)
			_, historyErr := store.History(t.Context(), name, fencedstore.Query{})
			for _, err := range []error{putErr, deleteErr, openErr, getErr, historyErr} {
				wantMessage(t, err, c.says)
				wantOtherError(t, err, fencedstore.ErrUnknownOutcome, fencedstore.ErrUnavailable, fencedstore.ErrNotFound)
			}
			if after := contents(); !maps.Equal(before, after) {
				t.Fatalf("after %v, refused calls changed %q to %q", c.damage, before, after)
			}
		}
	})
}

func TestFirstSaveSparesAForeignDataKey(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb := servertest.Client(t, server)
		must(t, rdb.Set(t.Context(), dataKey, "a string", 0).Err())
		_, err := newStore(t, rdb, fencedstore.Options{}).Put(t.Context(), write(1, 0, "a"))
		wantMessage(t, err, "WRONGTYPE")
		if rdb.Get(t.Context(), dataKey).Val() != "a string" || rdb.Exists(t.Context(), recordKey).Val() != 0 {
			t.Fatal("a refused save changed something")
		}
	})
}
