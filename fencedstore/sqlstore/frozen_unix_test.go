//go:build unix

package sqlstore_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

var idleLimit = flag.Duration("idle-limit", 2*time.Second, "how long a frozen holder's transaction lasts, in whole seconds")

func init() { children["holder"] = guardThenWait }

// guardThenWait is a holder with token 1. It says when it has passed Guard,
// waits for its input to close, and then tries to commit a deposit.
func guardThenWait(f *fixture, args []string) error {
	ctx, query := context.Background(), args[1]
	limit, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	store, err := f.WithIdleLimit(limit)
	if err != nil {
		return err
	}
	tx, err := f.db.Begin()
	if err != nil {
		return err
	}
	if err := store.Guard(ctx, tx, fencedstore.Static("n", 1)); err != nil {
		return err
	}
	var unread *sql.Rows
	if query != "" {
		if unread, err = tx.Query(query); err != nil {
			return err
		}
	}
	fmt.Println("guarded")
	child.AwaitParent()
	if unread != nil {
		_ = unread.Close()
	}
	if _, err = tx.Exec(f.expand(deposit)); err == nil {
		err = tx.Commit()
	}
	fmt.Println("committed:", err == nil)
	return nil
}

func TestHolderFrozenAfterGuardDelaysItsSuccessorOnlyByTheIdleLimit(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		var settings []string
		if e == mariadb { // it has the limit only for a whole session
			settings = []string{"idle_transaction_timeout=" + strconv.Itoa(int(idleLimit.Seconds()))}
		}
		freezeHolder(t, e.fixture(t, fencedstore.Options{}, settings...), "")
	})
}

// The transaction is not idle here: the server is stuck sending to it.
func TestHolderFrozenInsideALargeResultIsEndedToo(t *testing.T) {
	t.Parallel()
	var major, minor int
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	if _, _ = fmt.Sscanf(string(release), "%d.%d", &major, &minor); major*100+minor < 511 {
		t.Skip("needs Linux 5.11, whose TCP_USER_TIMEOUT covers a peer that stops reading")
	}
	freezeHolder(t, postgres.fixture(t, fencedstore.Options{}), "SELECT repeat('x', 65536) FROM generate_series(1, 100000)")
}

func freezeHolder(t *testing.T, f *fixture, query string) {
	f.withAccount(t).put(t, "n", 1, "last checkpoint")
	start := time.Now()
	holder := servertest.Child(t, f.command("holder", idleLimit.String(), query))
	servertest.Hear(t, &holder.Stdout, "guarded\n")
	ok(t, holder.Freeze())
	frozen := time.Now()

	// The margin is for an overloaded machine. Without the limit, Open never returns.
	ctx, cancel := context.WithTimeout(t.Context(), *idleLimit+20*time.Second)
	defer cancel()
	w, err := fencedstore.Open(ctx, f, fencedstore.Static("n", 2))
	ok(t, err)
	t.Logf("with a limit of %v, the successor opened %v after the freeze", *idleLimit, time.Since(frozen))
	equal(t, "the holder kept its lock for the whole limit", time.Since(start) >= *idleLimit, true)
	equal(t, "what the successor read", string(w.Last().Data), "last checkpoint")
	_, err = w.Save(t.Context(), []byte("successor"))
	ok(t, err)

	ok(t, holder.Thaw())
	ok(t, holder.Stdin.Close())
	equal(t, "the woken holder says", servertest.Hear(t, &holder.Stdout, "\n"), "committed: false")
	equal(t, "balance", f.number(t, f.db, readBalance), 0)
	f.want(t, "n", 2, "successor")
}
