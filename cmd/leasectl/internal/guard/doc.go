// Package guard is the small process that starts a command, and stops all of it
// in time whatever becomes of its caller. Package supervise is the caller's side.
//
// A guard is the caller's own program, started under the name [Name]. It runs from
// this package's init, and so before the packages that a whole leasectl needs have
// taken their memory. Import nothing here that sorts late or imports much.
package guard
