//go:build unix && !linux

package guard

import (
	"os"
	"syscall"
)

// Program returns the path of this program.
func Program() (string, error) { return os.Executable() }

// AdoptOrphans does nothing here.
func AdoptOrphans() error { return nil }

// Children knows of none here, so a command is its process group.
func Children(int) []int { return nil }

func dieWithParent(*syscall.SysProcAttr) {}
