// Package fleet runs a set of names to completion on a group of workers, and
// takes over the names of a worker that dies.
//
// A lease says who may run a name, but does not notice that nobody is running
// it. A [Fleet] keeps the unfinished names in Redis. [Fleet.Add] puts a name in
// the set, and [Fleet.Run], on each worker, calls a [Handler] under the name's
// lease until one returns nil. A handler runs at least once, so it should
// resume from a fenced checkpoint. This is not a job queue: a name has no
// payload, priority or schedule.
//
// # States
//
//	                        ┌────┐ start by another worker:
//	Add                     │    ▼ a takeover, which costs an attempt
//	 │        start       ┌─┴───────┐  nil
//	 ▼    ┌──────────────►│ Running ├───────► gone
//	┌─────┴───┐           └──┬───┬──┘
//	│ Waiting │◄─────────────┘   │ the last attempt fails or crashes
//	└─────────┘ an error or a    ▼
//	 ▲          panic (costs   ┌────────┐
//	 │          an attempt),   │ Parked │
//	 │          a shutdown, a  └─┬──────┘
//	 │          lost lease, or   │
//	 │          nil after an Add │
//	 └───────────────────────────┘ Retry
//
// Remove takes a name out of the set in any state.
//
// # Why it is safe
//
// On Cluster the set and a name's lease are in different slots, so nothing
// changes both at once. A worker takes five steps, and any of them may be lost,
// late, or delivered twice:
//
//	claim    set    read the record's stamp, and hide the name for 3 s
//	acquire  lease  TryDo: never waits, and never jumps the line
//	start    set    if the stamp is unchanged, record this run and its token
//	report   set    if this run is still the recorded one, end it
//	release  lease
//
// The lease alone decides who may run. Claims and due times only say when to
// look, so a wrong one wastes a call or delays a name. In particular a takeover
// happens only when Redis grants the lease: after its expiry and the takeover
// delay, and never during an outage.
//
// The record decides whose word counts. Its stamp changes with each change of
// state and never returns, even when the name is finished and added again. A
// start that succeeds therefore read the stamp after the previous start, and
// took the lease later still. So runs start in the order of their grants, with
// no comparison of tokens, which can fall after a flush. A report must bring the
// recorded token and the run's random id. Once a later run has started, or the
// name has been removed, a stale worker can neither finish it nor fail it. Until
// then its report is still the latest word, and the successor's start is refused
// instead.
//
// An Add that finds the name running marks the record. Only a start that follows
// clears the mark, and a marked name that finishes goes back to waiting. So
// after each Add a run begins, unless the name is parked or removed.
//
// A worker reports before it releases. So whoever holds the lease and finds the
// record running knows that the last run ended without a word, and counts a
// crash. Nothing is counted before a start: not a claim, a lost race, or a lease
// held outside the fleet. A worker that is unsure of its start reports all the
// same, which changes the stamp and so refuses a start that is still on its way.
// Only a worker that the set keeps refusing, as for a newer format, releases
// without a report, and that run is counted as a crash.
//
// An outage looks like a crash of every worker. Each keeps trying to report, and
// begins no takeover until the others have had time to. A report that comes too
// late still proves that its worker lived, and gets the attempt back unless
// another crash has been counted since.
//
// # What it costs
//
// The due times are a sorted set, so a claim reads only what it takes. While a
// name runs, its worker keeps its due time at the earliest moment when the lease
// could be free, and nobody else looks. If that moment comes, a survivor asks
// the lease how much longer it has, and sleeps exactly that long. An idle worker
// sleeps until the first due time, and a message tells it of an earlier one. The
// message is only a hint: without Pub/Sub the worker polls.
package fleet
