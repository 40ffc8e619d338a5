// Package fencepost gives services leases on Redis that stay safe when their holder does not.
//
// A worker can freeze, wake after its lease has moved on, and overwrite its successor's work.
// So each grant carries a growing token, and a fenced store refuses a write with an older one.
//
// [Update] is a whole job: it takes a name, reads its checkpoint, saves the next, and releases.
// It joins two packages that can also be used alone, as work that saves many times needs:
//
//   - redislease has the leases, and redislease/fleet has a dead worker's names finished.
//   - fencedstore has the checkpoints, on Redis or, with fencedstore/sqlstore, in SQL.
//
// Packages config and metrics add YAML, the environment and Prometheus, and
// redislease/leasetest is for testing your own code.
package fencepost
