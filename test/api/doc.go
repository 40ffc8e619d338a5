// Package api holds what programs can depend on to golden files in
// testdata: the Go API, the commands' flags and JSON fields, configuration keys
// and variables, and metric names. It also checks that the core compiles nothing heavy.
//
// "go test ./test/api -update" rewrites them, so that a change shows in its commit.
package api
