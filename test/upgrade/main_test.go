package upgrade_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/test/upgrade/worker"
)

// release is the commit that the current code must work beside.
const release = "5a5e616ac8899e9192a24411077079541b223e11"

const workerMain = `package main

import "github.com/fencepost/fencepost/test/upgrade/worker"

func main() { worker.Main() }
`

var errNoHistory = errors.New("the release, commit " + release[:7] +
	", is not in this copy's git history (in a shallow clone, run git fetch --unshallow)")

// scratch holds the release's source and its worker.
var scratch string

// The test binary is also the worker on the current code.
func TestMain(m *testing.M) {
	if os.Getenv(worker.ConfigVariable) != "" {
		worker.Main()
		return
	}
	// These tests mostly wait. The command line is parsed later, and has the last word.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	servertest.Main(cleaningUp{m})
}

type cleaningUp struct{ *testing.M }

func (m cleaningUp) Run() int {
	defer func() { _ = os.RemoveAll(scratch) }()
	return m.M.Run()
}

// releasedWorker returns the path of the worker on the released version.
func releasedWorker(t *testing.T) string {
	t.Helper()
	path, err := buildRelease()
	if errors.Is(err, errNoHistory) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
	return path
}

var buildRelease = sync.OnceValues(func() (path string, err error) {
	if _, err := output(".", "git", "cat-file", "-e", release); err != nil {
		return "", fmt.Errorf("%w: %w", errNoHistory, err)
	}
	archive, err := output("../..", "git", "archive", "--format=zip", "-0", release, ":!test", ":!*_test.go")
	if err != nil {
		return "", err
	}
	source, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return "", err
	}
	if scratch, err = os.MkdirTemp("", "fencepost-release-"); err != nil {
		return "", err
	}
	path = filepath.Join(scratch, "worker.exe")
	err = errors.Join(
		os.CopyFS(scratch, source),
		os.CopyFS(filepath.Join(scratch, "test", "upgrade", "worker"), os.DirFS("worker")),
		os.WriteFile(filepath.Join(scratch, "main.go"), []byte(workerMain), 0o600),
	)
	if err == nil {
		// GOFLAGS is inherited, so that go-redis and the standard library come from the build cache.
		_, err = output(scratch, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, ".")
	}
	return path, err
})

func output(dir, program string, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &complaint, append(os.Environ(), "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", program, args[0], err, &complaint)
	}
	return out, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}
