package rig

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

//go:embed preload/clock.c
var clockSource string

// clock is the wall clock that one redis-server sees. No other process's clock moves.
type clock struct {
	path    string
	seconds int32
}

// buildPreload compiles preload/clock.c into dir, and returns the library's path.
func buildPreload(dir string) (string, error) {
	compiler, err := exec.LookPath("cc")
	if err != nil || runtime.GOOS != "linux" {
		return "", fmt.Errorf("%w: stepping a server's clock needs Linux and a C compiler (cc)", ErrMissing)
	}
	library := filepath.Join(dir, "clock.so")
	cmd := exec.Command(compiler, "-shared", "-fPIC", "-O", "-o", library, "-x", "c", "-")
	cmd.Stdin = strings.NewReader(clockSource)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile the clock preload: %w\n%s", err, out)
	}
	return library, nil
}

// newClock returns a clock that is right, and the environment of a server that uses it.
func newClock(dir, library string) (*clock, []string, error) {
	file, err := os.CreateTemp(dir, "clock-")
	if err != nil {
		return nil, nil, err
	}
	c := &clock{path: file.Name()}
	return c, []string{"LD_PRELOAD=" + library, "FENCEPOST_FAULTS_CLOCK=" + c.path}, errors.Join(file.Close(), c.step(0))
}

func (c *clock) step(seconds int) error {
	c.seconds += int32(seconds)
	// The server has the file mapped, so it must never be truncated.
	file, err := os.OpenFile(c.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(binary.Write(file, binary.NativeEndian, c.seconds), file.Close())
}
