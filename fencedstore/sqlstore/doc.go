// Package sqlstore keeps fenced checkpoints in PostgreSQL, MySQL, MariaDB or
// SQLite, and fences transactions of your own. It imports no driver.
//
// # How it stays safe
//
// A name is one row, which holds its fence, its version, its last checkpoint
// and the digests of its last 64 writes. A write is one statement that commits
// by itself:
//
//	UPDATE checkpoints SET fence = :token, version = :expect + 1, data = :data, …
//	WHERE name = :name AND fence <= :token AND version = :expect AND (key is new)
//
// The database locks the row between the check and the write. If no row
// changes, nothing was written, and a read of the row tells a repeat from each
// kind of refusal.
//
// [Store.Fence] raises the fence, and reads once that has committed. No lower
// token can write in between.
//
// Earlier checkpoints are copies in a second table. The name's row says which
// of them count, so a copy that is made too soon or removed too late is never
// seen.
//
// The store opens no transaction, so a client that freezes between two
// statements holds no lock. Only [Store.Guard] and [Store.PutTx] lock a row for
// longer, inside a transaction that is yours.
//
// # Isolation levels
//
// No level lets a stale holder past Guard. A restart is an error that matches
// [fencedstore.ErrUnavailable], after which the caller begins a new transaction.
//
//   - PostgreSQL up to READ COMMITTED, MySQL and MariaDB: a fence that rose after the
//     transaction's snapshot gives ErrFenced. If the last holder commits while this one
//     waits, it sees that commit.
//   - PostgreSQL above READ COMMITTED: both need a restart.
//   - MariaDB with innodb_snapshot_isolation, above READ COMMITTED: either may need a
//     restart, and the caller's own next statement can be the one that fails.
//   - SQLite: a fence that rose needs a restart. It sees the last holder's commit within
//     busy_timeout, or must restart.
//
// # Protected tables
//
// [Store.Protect] has PostgreSQL check the same row for writers in any language,
// with the functions in schema/postgres_fence.sql. This is why that is safe:
//
//  1. Each row that is written passes fencepost_admit, under its old name and its
//     new one. The call is the condition of an AFTER trigger, so it sees the row
//     as stored, whatever other triggers did to it.
//  2. It notes the name and the token in fencepost_uncommitted, whose deferred
//     trigger runs as the transaction commits. A rollback to a savepoint undoes
//     the write, the note and the trigger's call together. A transaction that moves
//     a name's fence itself has that name's notes checked first, against the old fence.
//  3. That trigger updates each name's row in fencepost_checkpoints, or inserts it
//     with fence 0, and compares the token with the fence that this returns. An
//     update acts on the newest version of a row or fails, so no snapshot can hide
//     a raised fence.
//  4. The row stays locked until the commit is done, and whatever raises the fence
//     updates the same row. So the two are in order. If the raise is first, the
//     writer is refused. If the writer is first, the raise returns only after it.
//  5. The successor then sees the writer's rows. At READ COMMITTED its next
//     statement takes a new snapshot. At higher levels its snapshot may be too
//     old, but the writer changed the fence's row, not just locked it, so the
//     raise fails with a serialization error and the successor starts again.
//  6. A fence above 0 that has been checked never falls, because its row is not
//     removed: a marker in fencepost_history keeps any release's Sweep from it, even
//     after a Delete of a checkpoint with the same name. Only fencepost_retire lets
//     the marker go, FenceFor later, and only if the name has not been used since.
//
// Commits lock their names in order and wait for no client, so writers neither
// deadlock nor take turns. PREPARE TRANSACTION and SET CONSTRAINTS ALL IMMEDIATE
// run the check early, which is as safe, but keeps the lock for longer.
//
// The one write that is not checked is a dump's: see fencepost_admit.
//
// # Frozen predecessors
//
// Safety needs nothing more. But a frozen writer still has its own rows locked,
// so its successor must find it. The functions are in schema/postgres_raise.sql:
//
//  1. At its first write under a name, a transaction takes shared advisory locks
//     whose keys spell the name's hash and its token. So does one that raises a fence.
//  2. A raise first takes the lock of the present fence's token exclusively, which
//     waits for that token's writers, and then updates the name's row.
//  3. If that takes 10 seconds, it ends each session whose locks show a lower token
//     for the name. Locks are seen before a commit, so a holder that wakes does not
//     end a successor whose raise it cannot see yet.
//
// A Go call whose deadline is too near for that wait ends a session that has already
// been silent for 10 seconds.
package sqlstore
