// Faults runs fencepost's fault suite: real worker processes on private servers,
// a seeded schedule of faults, and a check of every call. docs/faults.md says what
// holds under each fault.
//
// It exits with 0 if every part passed, 1 if one failed, and 2 for bad usage. A failure
// keeps a timeline of every call. The time to recover counts from the fault, or from
// the end of one that lasts.
//
// # Parts with checks of their own
//
//   - fleet-redis and fleet-postgres run 1,000 threads of 20 steps on workers that are killed,
//     frozen and replaced, beside one that fails everything, while the threads sleep, get
//     messages and are cancelled. Each step must be committed once, nothing parked and no Add
//     lost, and without an Add no sleeper may wake early and no cancelled name start.
//   - line-single, line-sentinel and line-cluster kill 100 waiters. The live one behind them
//     must be granted within 1 s. Being timed, each gets three tries.
//   - idle-names takes and releases a million names, or 50,000 in the short run. They must
//     leave no key, no goroutine and at most 512 KiB of heap.
//
// # Method
//
// Workers. Three processes compete for the same names, with a TTL of 400 ms and a takeover
// delay of 100 ms. They wait, give up, renew, save, read and delete. They also misbehave: they
// write with old tokens, repeat writes, and abandon leases.
//
// The record. Each process logs a line before a call and another after it, timed by the
// machine's monotonic clock. A call cut short by SIGKILL stays in the record with an unknown
// outcome. An Update is recorded as a grant, a fence, a save and a release.
//
// The check. For each name, porcupine searches for an order of the calls that agrees with real
// time and with the sequential models in faults/internal/check, which state the promises as
// code. A search that times out fails the round.
//
// Every fault must take effect. A worker is seen to hold or wait before it is struck, and a
// fault lasts until it has disturbed a call. Before and after each fault, names must be granted
// and saved, and a stale write must be refused. A one-hour lease is held through each restart,
// flush, eviction and failover. Where a new server lacks it, it must be taken back and a rival
// refused (L13). It must be gone after a flush or evict-any-key, and otherwise Redis must have
// kept it.
//
// Controls. Every run includes rounds with a planted defect, which pass only if the checker
// objects to the right promise. A go-redis hook in the worker rewrites the scripts, so
// fencepost has no switch for this.
//
//   - control-no-token-check: The store ignores the fence.
//   - control-no-trigger: The tables are not protected.
//   - control-counter-tokens: TokensCounter meets a flush.
//   - control-no-owner-check: Anyone's release frees the name.
//   - control-no-limit: A permit ignores its limit.
//   - control-no-block: A cohort uses tokens that were not reserved.
//   - control-no-verdict: Update releases before its save has an answer.
//   - control-no-settling: INFO tells nothing, so a new server does not settle.
//   - control-mixed-shards: The probe always reports one server.
//
// # What it cannot show
//
//   - The seed fixes the schedule, not the operating system's timing. A rare failure may need
//     -passes to show again, and a badly overloaded machine fails for lack of progress.
//   - Everything runs on one machine. Clocks do not drift apart, no machine is suspended, and a
//     killed server loses nothing that it had handed to the kernel.
//   - The proxies are the test bed's own. Network faults come between the workers and a single
//     server, so two masters serve at once only when a frozen one wakes, or in
//     sentinel-planned, whose TTL of 5 s outlasts that.
//   - A Get or a refusal can rest on a write that no replica has, so Sentinel's and Cluster's
//     failovers check neither. Nor do the update rows, where a fence can be raised unseen,
//     though there no Update may be fenced within its lease. The failovers lag both replicas or
//     neither, for less than the 5 s that writes wait.
//   - In the eviction rows memory fills slowly enough for clients to see it, and stays full for
//     longer than a lease.
//   - Other tests cover the remaining promises, and TLS, ACLs, MySQL and SQLite.
package main
