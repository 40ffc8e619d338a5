//go:build !linux

package child

import "syscall"

// attributes leaves a child in its parent's process group: nothing here
// ends it with its parent, so Ctrl-C must.
func attributes() *syscall.SysProcAttr { return nil }
