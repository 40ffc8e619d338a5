// Package version tells which build of the commands is running.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// String gives the module version that the go command stamped into the binary,
// and the toolchain: "v0.1.0 (go1.26.0 linux/amd64)".
func String() string {
	module := "devel"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s (%s %s/%s)", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
