package sqlstore_test

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
)

// age makes every row as it would be after d.
func (f *fixture) age(t *testing.T, d time.Duration) {
	t.Helper()
	for _, column := range []string{"data_until", "fence_until"} {
		f.exec(t, f.db, fmt.Sprintf("UPDATE @_checkpoints SET %[1]s = %[1]s - %d WHERE %[1]s > 0", column, d.Microseconds()))
	}
}

func (f *fixture) sweep(t *testing.T, want int64) {
	t.Helper()
	names, err := f.Sweep(t.Context())
	ok(t, err)
	equal(t, "names swept", names, want)
}

// stored describes what takes up room.
func (f *fixture) stored(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf("%d fences, %d checkpoints, %d earlier",
		f.number(t, f.db, "SELECT count(*) FROM @_checkpoints"),
		f.number(t, f.db, "SELECT count(data) FROM @_checkpoints"),
		f.number(t, f.db, "SELECT count(*) FROM @_history"))
}

// fill adds n names that each have a checkpoint until the given time.
func (f *fixture) fill(t *testing.T, n int, until int64) (names []string) {
	t.Helper()
	var rows []string
	for i := range n {
		names = append(names, fmt.Sprintf("many/%04d", i))
		name := "'" + names[i] + "'"
		if f.engine == sqlite {
			name = "CAST(" + name + " AS BLOB)"
		}
		rows = append(rows, fmt.Sprintf("(%s, 1, 1, 1, %d, %[2]d, '', 'x')", name, until))
	}
	f.exec(t, f.db, "INSERT INTO @_checkpoints (name, format, fence, version, data_until, fence_until, recent, data) VALUES "+strings.Join(rows, ","))
	return names
}

func collect(seq iter.Seq2[string, error]) (names []string, err error) {
	for name, err := range seq {
		if err != nil {
			return names, err
		}
		names = append(names, name)
	}
	return names, nil
}

func TestSweepTakesDataAndThenTheFence(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{Keep: 3, KeepFor: 10 * time.Hour, FenceFor: 10 * time.Hour})
		for range 5 {
			f.put(t, "n", 5, "x")
		}
		f.age(t, 9*time.Hour)
		f.sweep(t, 0)
		equal(t, "before KeepFor", f.stored(t), "1 fences, 1 checkpoints, 2 earlier")

		f.age(t, 2*time.Hour)
		f.sweep(t, 1)
		equal(t, "after KeepFor", f.stored(t), "1 fences, 0 checkpoints, 0 earlier")

		f.age(t, 8*time.Hour)
		f.sweep(t, 0)
		f.age(t, 2*time.Hour)
		_, err := f.Fence(t.Context(), "n", 4) // is refused until the sweep, and does not renew the fence
		is(t, err, fencedstore.ErrFenced)
		f.sweep(t, 1)
		equal(t, "after FenceFor", f.stored(t), "0 fences, 0 checkpoints, 0 earlier")
		equal(t, "version of a forgotten name", f.put(t, "n", 1, "anew"), 1)
	})
}

func TestFenceForCountsFromTheLastUse(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{Keep: 2, FenceFor: 10 * time.Hour})
		for _, name := range []string{"kept", "kept", "deleted", "deleted"} {
			f.put(t, name, 1, "x")
		}
		for _, name := range []string{"n", "fenced", "idle", "kept"} {
			_, err := f.Fence(t.Context(), name, 1)
			ok(t, err)
		}
		f.age(t, 9*time.Hour)
		_, err := f.Fence(t.Context(), "fenced", 1)
		ok(t, err)
		_, err = f.Delete(t.Context(), fencedstore.Write{Name: "deleted", Token: 1, Expect: 2})
		ok(t, err)
		tx := f.begin(t, 0)
		ok(t, errors.Join(viaGuard(t, f, tx, 1), tx.Commit()))
		equal(t, "after a delete", f.stored(t), "5 fences, 1 checkpoints, 1 earlier")

		f.age(t, 9*time.Hour)
		f.sweep(t, 1) // idle
		f.age(t, 2*time.Hour)
		f.sweep(t, 3)
		f.age(t, 100*365*24*time.Hour)
		f.sweep(t, 0)
		f.want(t, "kept", 2, "x")
	})
}

func TestSweepSparesANameThatIsWrittenMeanwhile(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		for _, pass := range []gate{viaGuard, viaPutTx} {
			f := e.fixture(t, fencedstore.Options{KeepFor: time.Hour, FenceFor: time.Hour})
			f.put(t, "n", 1, "x")
			f.age(t, 3*time.Hour)
			tx := f.begin(t, 0)
			ok(t, pass(t, f, tx, 2))
			sweep := background(t, func() error {
				_, err := f.Sweep(t.Context())
				return err
			})
			f.awaitWaiter(t)
			ok(t, errors.Join(tx.Commit(), sweep()))
			c, _ := f.Get(t.Context(), "n")
			equal(t, "fence", c.Fence, 2)
			equal(t, "the checkpoint exists", c.Exists, c.Version == 2)
		}
	})
}

func TestStoresWithDifferentKeepShareAName(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		three := e.fixture(t, fencedstore.Options{Keep: 3})
		one := *three
		one.Store = three.over(t, three.db, fencedstore.Options{Keep: 1})
		for i, f := range []*fixture{three, three, three, &one} {
			f.put(t, "n", 1, fmt.Sprint(i+1))
		}
		kept := func() (data string) {
			history, err := three.History(t.Context(), "n", fencedstore.Query{})
			ok(t, err)
			for _, c := range history {
				data += string(c.Data)
			}
			return data
		}
		equal(t, "history", kept(), "4")
		three.sweep(t, 1)
		equal(t, "after the sweep", three.stored(t), "1 fences, 1 checkpoints, 0 earlier")
		three.put(t, "n", 1, "5")
		equal(t, "history", kept(), "54")
	})
}

func TestSweepsShareManyPages(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		f.fill(t, 510, 1)
		f.put(t, "many/0200 lives", 1, "x")
		ok(t, errors.Join(together(2, func(int) error {
			_, err := f.Sweep(t.Context())
			return err
		})...))
		equal(t, "what is left", f.stored(t), "1 fences, 1 checkpoints, 0 earlier")
	})
}

func TestNames(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		ctx := t.Context()
		f := e.fixture(t, fencedstore.Options{KeepFor: time.Hour})
		f.db.SetMaxOpenConns(1)
		f.put(t, "a/expired", 1, "x")
		f.age(t, 2*time.Hour)
		f.put(t, "a/deleted", 1, "x")
		_, err := f.Delete(ctx, fencedstore.Write{Name: "a/deleted", Token: 1, Expect: 1})
		ok(t, err)
		_, err = f.Fence(ctx, "a/only fenced", 1)
		ok(t, err)
		odd := []string{"\x00", "A/", "a%", "a/", "a/\x00", "a/\xff", "a0", "\xff\xff"}
		for _, name := range odd {
			f.put(t, name, 1, "")
		}
		many := f.fill(t, 1000, 1<<62)

		for prefix, want := range map[string][]string{
			"":      slices.Concat(odd[:7], many, odd[7:]),
			"many/": many,
			"a/":    odd[3:6],
			"a%":    {"a%"},
			"\xff":  odd[7:],
			"none":  nil,
		} {
			got, err := collect(f.Names(ctx, prefix))
			if ok(t, err); !slices.Equal(got, want) {
				t.Errorf("prefix %q: got %d names, want %d: %.200s", prefix, len(got), len(want), fmt.Sprintf("%q", got))
			}
		}
		for name, err := range f.Names(ctx, "a/") {
			ok(t, err)
			f.want(t, name, 1, "") // needs the only connection
			break
		}
	})
}
