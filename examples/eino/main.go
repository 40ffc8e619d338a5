// Eino interrupts a CloudWeGo Eino graph on one worker, resumes it on another,
// and shows the store refusing the first. It needs only Go: leases are in an
// embedded Redis, and checkpoints in a temporary SQLite file.
package main

import (
	"context"
	"fmt"
	"os"
)

func main() {
	if _, err := takeover(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "eino:", err)
		os.Exit(1)
	}
}
