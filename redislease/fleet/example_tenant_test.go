package fleet_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// capped runs at most five threads of a tenant at once. Names are TENANT/ID.
func capped(handler fleet.Handler) fleet.Handler {
	return func(ctx context.Context, lease *redislease.Lease) error {
		tenant, _, _ := strings.Cut(lease.Name(), "/")
		return fleet.DoWithPermit(ctx, "tenant:"+tenant, 5, func(ctx context.Context) error {
			return handler(ctx, lease)
		})
	}
}

func ExampleDoWithPermit() {
	rdb, leases, closeAll := connect()
	defer closeAll()
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()

	threads, err := fleet.New(rdb, leases, "threads", fleet.Options{})
	check(err)
	check(threads.Add(ctx, "shop/42"))
	check(threads.Run(ctx, capped(func(_ context.Context, lease *redislease.Lease) error {
		fmt.Println("running", lease.Name())
		shutDown()
		return nil
	})))
	// Output: running shop/42
}
