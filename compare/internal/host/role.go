package host

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/fencepost/fencepost/internal/testbed/child"
)

// A Role is a job for a second copy of this program. It is the name of the
// environment variable that carries the job's two arguments.
type Role string

// Start starts a copy in this role, and returns what it says once it is ready.
func (r Role) Start(ctx context.Context, first, second string) (answer string, kill func(), err error) {
	cmd := child.Self(string(r) + "=" + first + " " + second)
	cmd.Stderr = os.Stderr
	p, err := child.Start(cmd)
	if err != nil {
		return "", nil, err
	}
	if answer, err = p.Stdout.Line(ctx); err != nil {
		p.Kill()
		return "", nil, err
	}
	return answer, p.Kill, nil
}

// Serve returns at once unless this process was started in this role. Then it
// calls begin, and stays until it is killed or its parent goes.
func (r Role) Serve(begin func(first, second string) (answer string, err error)) {
	first, second, ok := strings.Cut(os.Getenv(string(r)), " ")
	if !ok {
		return
	}
	answer, err := begin(first, second)
	if err != nil {
		fmt.Fprintf(os.Stderr, "compare: %s: %v\n", r, err)
		os.Exit(1)
	}
	fmt.Println(answer)
	child.AwaitParent()
	os.Exit(0)
}
