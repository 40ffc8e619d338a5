package leasetest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/leasetest"
)

// handle is the code under test. It asks a model, and saves the answer.
func handle(ctx context.Context, leases *redislease.Client, store fencedstore.Store, model func() string) error {
	return leases.Do(ctx, "thread/42", func(ctx context.Context, lease *redislease.Lease) error {
		w, err := fencedstore.Open(ctx, store, lease)
		if err != nil {
			return err
		}
		_, err = w.Save(ctx, []byte(model()))
		return err
	})
}

func Example() {
	t, ctx := new(exampleT), context.Background() // in a test, its t and t.Context()
	defer t.end()

	env := leasetest.New(t)
	err := handle(ctx, env.Client, env.Store, func() string {
		env.TakeOver("thread/42") // while the model thinks
		return "a stale answer"
	})
	fmt.Println(errors.Is(err, redislease.ErrLost))
	fmt.Println(errors.Is(err, fencedstore.ErrFenced)) // since the holder had not heard
	// Output:
	// true
	// true
}

// exampleT stands in for a *testing.T, which an example does not get.
type exampleT struct{ cleanups []func() }

func (*exampleT) Helper()                           {}
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }
func (*exampleT) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (*exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

func (t *exampleT) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
