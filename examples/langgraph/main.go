//go:build unix

// Langgraph shows a real LangGraph worker being fenced, with no change to its code.
//
//	go run ./examples/langgraph
//
// It needs Node.js 20 with npm, redis-server and PostgreSQL. It starts private
// servers, forks a thread on plain tables, and then shows the same stale worker
// refused, a fleet finishing its threads through a kill and a freeze, and many
// threads on one pool. No language model is called.
//
// graph.js and worker.js are the app. leases.js and fenced-saver.js are the parts
// to copy if one process runs many threads. server.py is such a process in Python.
// The Go files are tests, which stage failures and check the outcome. This
// command runs the one that tells the story.
package main

import (
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

func main() {
	log.SetFlags(0)
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/fencepost/fencepost/examples/langgraph").Output()
	if err != nil {
		log.Fatal("langgraph: run this in a clone of fencepost: ", err)
	}
	test := exec.Command("go", "test", "-C", strings.TrimSpace(string(dir)), "-timeout", "0", "-run", "^TestDemonstration$")
	log.Fatal("langgraph: ", syscall.Exec(test.Path, test.Args, append(os.Environ(), "FENCEPOST_TEST_LANGGRAPH=1")))
}
