package host

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// Pin gives the server a core to itself and this process clientCores others,
// sets GOMAXPROCS to match, and describes the placement.
func Pin(serverPID, clientCores int) (string, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return "", fmt.Errorf("read the allowed cores: %w", err)
	}
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	if len(cores) <= clientCores {
		return "", fmt.Errorf("pinning needs %d cores, and %d are allowed", clientCores+1, len(cores))
	}
	server, client := cores[:1], cores[1:1+clientCores]
	if err := errors.Join(pinProcess(serverPID, server), pinProcess(os.Getpid(), client)); err != nil {
		return "", err
	}
	runtime.GOMAXPROCS(clientCores)
	return fmt.Sprintf("server pinned to core %d, client to %v with GOMAXPROCS=%d", server[0], client, clientCores), nil
}

// pinProcess moves every thread. A new thread inherits its maker's cores, so it
// repeats until a pass finds none that is new.
func pinProcess(pid int, cores []int) error {
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	moved := map[int]bool{}
	for {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		if err != nil {
			return fmt.Errorf("pin process %d: %w", pid, err)
		}
		before := len(moved)
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			if err != nil || moved[id] {
				continue
			}
			if err := unix.SchedSetaffinity(id, &set); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("pin process %d: %w", pid, err)
			}
			moved[id] = true
		}
		if len(moved) == before {
			return nil
		}
	}
}
