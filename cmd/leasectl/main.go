// Leasectl inspects and revokes leases, reads checkpoints, checks a Redis, and
// runs a command while holding a lease. See docs/leasectl.md.
package main

import (
	"os"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr))
}
