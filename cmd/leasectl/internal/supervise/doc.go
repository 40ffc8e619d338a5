// Package supervise runs a command in a process group that cannot outlast a deadline.
//
// The caller may be killed or frozen at any moment, so the deadline is kept by
// a second process, the guard:
//
//	caller ── pipe ──▶ guard, in a session of its own
//	   │        ▲        │ SIGTERM at Term, SIGKILL at Kill,
//	   │   its group id  │ and SIGKILL at once if the pipe closes
//	   ▼        │        ▼
//	launcher, which becomes the command and leads the group
//
// The launcher tells the guard its group before the command runs, and holds the
// pipe open until then, so there is no moment at which the command is unguarded.
// If the guard dies, the caller kills the group. Guard and launcher are the
// caller's own program, started under other names: see [RunIfHelper].
package supervise
