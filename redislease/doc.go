// Package redislease gives out leases on Redis that stay safe when their
// holder does not. Each grant carries a token above all earlier ones, which
// package fencedstore uses to refuse the writes of a holder that froze.
//
// Most programs need only [New] and [Client.Do]. A lease is exclusive unless it
// is taken [WithShared] or [WithPermits]. One rule admits every kind, from one
// line: the holders must number fewer than the newcomer's limit, and fewer than
// each of theirs.
//
// # A name, in Redis
//
//	          grant              deadline passes
//	Free ───────────────► Held ──────────────────► Cooling
//	 ▲ ▲                  │ ▲ │                     │   │
//	 │ └──── release ─────┘ └─┘ renew               │   │
//	 ├───────────────────── release ────────────────┘   │
//	 └────────────── takeover delay passes ─────────────┘
//
// Only a release says that the work has stopped. After any other end, the name
// cools for the delay that its holder asked for. It also cools for what is left
// of a minimum hold. Of a name with several holders, this is true of each slot.
//
// # A lease, in its holder
//
//	       less than WarnBefore left
//	held ◄───────────────────────────► expiring
//	  │            renewal                 │
//	  └────────────────┬───────────────────┘
//	                   ▼
//	           released or lost, for good
//
// # Why there is one holder
//
// The argument assumes that Redis runs one script at a time and keeps its data, that
// its clock does not jump forward, and that the holder's clock runs within 1% of it
// and counts through every pause. It assumes nothing of the network: a request may be
// lost, late or repeated, and so may a reply or a message.
//
//  1. Redis seats a holder only in grantTo, and only when admits allows it. That counts
//     every holder that has neither released nor outlived its takeover delay
//     (lua/lease/lib/rules.lua). Resuming swaps one holder for another in one script.
//  2. Each request for a name has a new random id, and only that id renews or releases.
//     A second copy of a request finds its id in the record, and acts as the first did.
//     No request shortens a live lease, or extends one that has ended (holder.lua),
//     except as in 10.
//  3. The local deadline is the time at which the last successful request was sent,
//     plus the TTL, less 1% and 2 ms. Redis starts its own count later, when that
//     request arrives, so the holder's time runs out first (internal/upkeep).
//  4. A release grants to the next waiter only until that waiter's place would have
//     expired. The message has the time of the place's last heartbeat, and the waiter
//     counts from that, so a message that is read late gives it no time (internal/waiter).
//  5. A Lease ends at its deadline by a timer that waits for no call to Redis, and
//     whenever Err or its context's Err finds that the time has passed. An ended
//     Lease never comes back, whatever reply arrives (timing.go).
//  6. A Lease ends before its release is sent (release.go). That holds for the
//     script that saves and releases too (job.go). Any other release is of an
//     id that no caller holds (internal/upkeep/release.go). So by 1, 3 and 5, a name is
//     granted again only after its holder's context has ended.
//  7. A token is the result of HINCRBY on the name's counter, with a step that takes it
//     above the last token, the floor and, by default, the clock (leastToken).
//     A cohort's members take theirs, in order, from a block that the same step reserved.
//     One's Lease ends before the next one's begins, and all have the deadline of 3 (cohort.go).
//
// # When Redis forgets
//
// This part drops the assumption that Redis keeps its data. It assumes that INFO tells one
// server from another, and that reaching a new one takes a new connection. Behind a proxy
// that keeps connections, a client learns of the change only at its next look, within a
// second of use. It covers the clients that heard the earlier server in the last 30 s, or
// that find the new one under 3 s old.
//
//  8. No script runs on a new server before the client has looked at it (internal/batch).
//     The client then lets it settle for 3 s. Its scripts grant no free name meanwhile, not
//     even by a hand-off, and its waiters accept nothing that any script grants.
//  9. A holder notices the new server when its subscription breaks, or by looking: once a
//     second where there are replicas, and on a new connection if one of them has gone. It then
//     renews every lease there. If it does so within 3 s, by 8 it comes before any new lease.
//  10. Only that renewal can bring back a lease that the server lacks, and only an exclusive
//     one, within 30 s of hearing the earlier server. It needs every holder in the record to
//     have expired, and the record's last grant to be earlier than ours by both token and
//     time (lua/lease/retake.lua). So it displaces nobody. If it is refused, the lease ends.
//  11. A waiter that finds the record lost, or a new server's copy of it, takes nothing until
//     the holder that it last saw must have stopped. That holder's release ends the wait sooner.
//     On a new server so does its renewal, or a later holder's release or renewal, or a grant
//     after the settling, when waiting would protect nobody (internal/waiter/waitout.go).
//
// A pause can still come between a check and the write that follows it. That is what
// the token is for: by 7 the successor's is higher, and a fenced store refuses the old one.
//
// # Where each promise is kept
//
// The numbers are those of docs/guarantees.md. Lua functions are in lua/lease/lib.
//
//   - L1 Holders within the limit: admits in rules.lua; behind a proxy, spread.oneServer in
//     internal/batch.
//   - L2 Tokens grow: leastToken in rules.lua, takeToken in record.lua, which also reserves a
//     cohort's block; Lease.Lose and writeFloor lift a counter that fell.
//   - L3 The holder stops first: calls.SafeUntil, Lease.live and Lease.arm; for a hand-off,
//     Waiter.takeHandOff.
//   - L4 Only the holder: lossOf and collect in holder.lua.
//   - L5 Patience: countsUntil in rules.lua; after a lost record, isAsSeen in visit.lua and
//     Waiter.waitingOut.
//   - L6 First come, first served: standing in rules.lua, advanceToDue in turns.lua, turn.next
//     in cohort.go.
//   - L7 Nothing left behind: upkeep/release.go, and keyExpiry in expiry.lua.
//   - L8 Rolling upgrades: sole.lua keeps format 1; widen in record.lua leaves it only for a
//     holder that needs format 2.
//   - L9 Bounded scripts: the allowances in turns.lua, countPlaces in line.lua, and call.fits
//     in internal/batch.
//   - L10 Groups: inOrder, Group.borrow and Client.gather in group.go.
//   - L11 A minimum hold: countsUntil in rules.lua, collect in holder.lua.
//   - L12 A handle works once: resume.lua.
//   - L13 Through a restart: Node.replace in internal/batch, Grant.Confirm and retake.lua.
package redislease
