//go:build unix && !linux

package supervise

import (
	"os"
	"syscall"
)

func self() (string, error) { return os.Executable() }

func adoptOrphans() error { return nil }

func dieWithParent(*syscall.SysProcAttr) {}
