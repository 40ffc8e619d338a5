// Package fencedstore keeps checkpoints that a holder who has lost its lease
// cannot overwrite.
//
// A lease alone cannot stop a holder that freezes, and wakes after its successor
// has started. The store can, because it remembers the highest token that it has
// seen for each name, the fence, and refuses anything lower:
//
//	A, token 17: Open ── Save ── (frozen) ─────────────── Save: ErrFenced
//	B, token 19:                          Open ── Save
//	fence:       17                       19
//
// [Open] gives a [Writer], which is the safe way in. [Store.Put] is for a token
// that arrived over the network. [NewRedis] makes a store on Redis, and package
// sqlstore one on PostgreSQL, MySQL or SQLite.
//
// # Promises
//
// These hold while the store keeps the name's fence.
//
//   - S1, the fence. A write or delete is applied only if its token is at least
//     the highest that Fence or an applied write has brought for that name. Check
//     and write are one atomic step.
//   - S2, fence, then read. A new holder raises the fence and reads the last
//     checkpoint in one step, so no write with a lower token can land between its
//     read and its first write.
//   - S3, versions. Each applied write or delete adds one to the version, and
//     names the version that it replaces.
//   - S4, idempotence. A repeat of one of a name's last 64 writes or deletes
//     returns its first result and changes nothing, even if the fence has risen
//     since. So it does not prove ownership.
//   - S5, honest errors. Within that window, a refusal means that nothing was
//     written. Any error after which a copy of the request may have been applied
//     is [ErrUnknownOutcome], and repeating the write with its key settles it.
//   - S6, abort at once. When the store refuses a Writer as fenced or in
//     conflict, its holder has ended by the time the call returns.
//   - S7, the fence outlives the data, by [Options.FenceFor].
//   - S9, data is acknowledged as far as the server can. On Redis a write waits for
//     the replicas that are keeping up, unless [Options.Replicas] says otherwise.
//   - S10, a loss that can be proved is never silent. It is [ErrDataLost].
//
// # Where each promise is kept
//
// The numbers are those of docs/guarantees.md. Lua functions are in lua/store/lib.
//
//   - S1 The fence, S3 Versions, S4 Idempotence, S10 Losses: judge in the store's rules.lua; in
//     SQL, state.judge and Store.apply.
//   - S2 Fence, then read: fence.lua; in SQL, Store.Fence.
//   - S5 Honest errors: judge in internal/batch, contract.Settles, exchange.failure and
//     Writer.send; in SQL, Store.commit.
//   - S6 Abort at once: Writer.send, which calls Lease.Lose.
//   - S7 The fence outlives the data: the store's expiry.lua; in SQL, Store.Sweep.
//   - S8 Protected rows: fencepost_admit and fencepost_commit in postgres_fence.sql.
//   - S9 Acknowledgement: confirmation and replicas in internal/batch.
package fencedstore
