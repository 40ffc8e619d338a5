//go:build !unix

package rig

import (
	"errors"
	"os"
	"syscall"
)

// Supported reports why the suite cannot run on this system, if it cannot.
func Supported() error { return errors.New("the fault suite needs SIGSTOP: run it on Linux or macOS") }

func freeze(*os.Process) error { return Supported() }

func thaw(*os.Process) error { return Supported() }

func ownGroup() *syscall.SysProcAttr { return nil }
