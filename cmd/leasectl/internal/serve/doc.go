// Package serve holds leases for a parent process, which speaks JSON lines to
// it. docs/serve.md is the protocol.
//
// The parent does the work, so three things keep the Go client's promises for it:
//
//  1. A lease is granted to the parent, and renewed, only just after the parent
//     has shown that it runs. A frozen parent loses its leases as a frozen Go
//     process does (L3).
//  2. Each deadline is told on the parent's own clock, and never late. So the
//     parent stops in time even if it is this process that is frozen.
//  3. Only the parent's word releases a lease that it was told of. Without that,
//     as when the input ends, the lease expires and the takeover delay runs.
//
// Each open request has a goroutine, which sends its last message. One that
// waits for a word that never comes ends with the process.
package serve
