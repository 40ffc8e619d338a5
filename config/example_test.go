package config_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
)

func Example() {
	cfg, err := config.Load("") // $FENCEPOST_CONFIG, or the environment alone
	if err != nil {
		log.Fatal(err)
	}
	rdb, err := cfg.NewRedis()
	if err != nil {
		log.Fatal(err)
	}
	defer rdb.Close()

	opts := cfg.LeaseOptions()
	opts.Logger = cfg.NewLogger(os.Stderr)
	leases, err := redislease.New(rdb, opts)
	if err != nil {
		log.Fatal(err)
	}
	defer leases.Close()
	store, err := fencedstore.NewRedis(rdb, cfg.StoreOptions())
	if err != nil {
		log.Fatal(err)
	}

	err = leases.Do(context.Background(), "report", func(ctx context.Context, lease *redislease.Lease) error {
		w, err := fencedstore.Open(ctx, store, lease)
		if err != nil {
			return err
		}
		_, err = w.Save(ctx, []byte("done"))
		return err
	})
	fmt.Println(err)
}

func ExampleLoad() {
	cfg, err := config.Load("../fencepost.example.yaml")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.LeaseOptions().TTL, cfg.StoreOptions().MaxSize)
	// Output: 30s 8388608
}
