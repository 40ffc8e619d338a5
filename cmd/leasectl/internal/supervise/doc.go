// Package supervise runs a command, of which no process can outlast a deadline.
//
// The caller may be killed or frozen at any moment, so the deadline is kept by
// a second process, the guard, which is the command's parent:
//
//	caller ◀── socket ──▶ guard, in a process group of its own
//	                        │ SIGTERM at Term, SIGKILL at Kill,
//	                        │ and SIGKILL at once if the socket closes
//	                        ▼
//	                      command, which leads a group, and its descendants
//
// The guard has its deadline before it starts the command. On Linux it adopts the
// command's orphans, so every descendant stays below it, whatever group or session
// that joins, and all are gone when it has no child left. Elsewhere a command is
// its process group. If the guard dies, its children fall to the caller, which
// kills them.
package supervise
