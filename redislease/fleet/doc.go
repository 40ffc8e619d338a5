// Package fleet runs a set of names to completion on a group of workers, and
// takes over the names of a worker that dies.
//
// A lease says who may run a name, but does not notice that nobody is running
// it. A [Fleet] keeps the unfinished names in Redis. [Fleet.Add] puts a name in
// the set, and [Fleet.Run], on each worker, calls a [Handler] under the name's
// lease until one returns nil before its context has ended. A handler runs at
// least once, so it should resume from a fenced checkpoint. It can sleep with
// [After], hear of new input from [Added], and be stopped by [Fleet.Cancel]. This
// is not a job queue: a name has no payload, priority or calendar.
//
// # States
//
//	 AddAfter ┌──────────┐  After, or nil after an AddAfter
//	─────────►│ Sleeping │◄───────┐
//	          └────┬─────┘        │    ┌────┐ start by another worker:
//	   its time,   │              │    │    ▼ a takeover, which costs an attempt
//	   or an Add   │    start   ┌─┴────┴─────┐  nil
//	               ▼  ┌────────►│  Running   ├───────► gone
//	 Add      ┌───────┴──┐      └──┬──────┬──┘
//	─────────►│ Waiting  │◄────────┘      │ the last attempt fails or crashes
//	          └──────────┘ an error or a  ▼
//	            ▲  panic (costs an      ┌────────┐
//	            │  attempt), a shutdown,│ Parked │
//	            │  a lost lease, or nil └─┬──────┘
//	            │  or After after an Add  │
//	            └─────────────────────────┘ Retry
//
// Cancel and Remove take a name out of the set in any state.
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
// A handler that hangs past its stall limit is reported as failed while it still
// runs. Its lease is not released, so the next run waits out the takeover delay.
//
// # No Add is lost
//
// After each Add a run begins, unless the name is parked, cancelled or removed.
// An Add is one script, so it finds the name in one state:
//
//   - Absent or asleep: the name is put in the schedule.
//   - Waiting: it is in the schedule, and its start is still to come.
//   - Running: the record is marked. A report that finds the mark puts the name
//     in the schedule, whether the run finished or asked to sleep. If no report
//     comes, a takeover is the run.
//
// A name leaves the schedule only by the report of the recorded run, by parking
// or by removal. A second copy of a report finds that run ended, and writes
// nothing, so it cannot put a woken name back to sleep.
//
// An AddAfter sets an alarm, which a claim turns into an Add when its time has
// come. An alarm is only ever moved earlier, and it is dropped only when the
// name is marked, scheduled, started, parked or removed. [Added] plays no part
// in any of this.
//
// # No sleeper wakes early
//
// A start needs the record's stamp, and a worker starts only with a stamp that a
// claim took from the schedule. The script that puts a name to sleep gives it a
// new stamp, takes it out of the schedule and writes its alarm. So every claim,
// start and postponement still on its way is refused, and none can follow until
// the name is scheduled again. Only Add, Retry and a claim that finds the alarm
// at or before Redis's clock do that, unless Redis has lost the alarm. A permit's
// line wakes only a name whose stamp says that it went to sleep in one.
//
// # No cancelled name starts again
//
// Cancel deletes the record, with its place in the schedule and its alarm, in
// one script. A start, check, report or postponement needs a record, and makes
// none. A claim makes one only for a name that is scheduled or has an alarm.
// So while Redis remembers, only an Add brings the name back, with a wholly new
// stamp and no run, which refuses every call from before the cancel, a second copy
// of the cancel included.
// The new run needs the lease, so it waits until the cancelled handler has
// returned or its lease has ended.
//
// A start that Redis recorded just before the cancel still calls its handler,
// which is then told like any other. Messages only make a worker check its name
// sooner: what it tells the handler comes from the set.
//
// An Add that was sent twice, or that timed out, can reach Redis late, and then
// counts as a new one. So does a Cancel that timed out, unless the name has left
// the set meanwhile. And all of this is as durable as Redis: a failover that
// loses a write undoes it. A run that takes its lease back then records itself
// again, which is safe because no later run can have had the lease. One whose
// lease has ended adds its name again, unless the set remembers, as it does for a
// day, that the run was cancelled, removed or taken over. Either would undo a Cancel
// that reached the new server first. So a Fleet that knows the server to be new cancels
// again when it has settled, by when the runs that kept their leases are recorded.
//
// # What it costs
//
// The due times are a sorted set, so a claim reads only what it takes. While a
// name runs, its worker keeps its due time at the earliest moment when the lease
// could be free, and nobody else looks. If that moment comes, a survivor asks
// the lease how much longer it has, and sleeps exactly that long. A takeover that
// must wait for its turn goes back in the schedule, and holds no slot.
//
// Two of the idle workers are on call. They sleep until the first due time or
// alarm, and a message tells them of an earlier one. One that takes a name wakes
// another to stand in for it. Messages are only hints: every worker also polls.
package fleet
