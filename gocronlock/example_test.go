package gocronlock_test

import (
	"context"
	"log"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/gocronlock"
	"github.com/fencepost/fencepost/redislease"
)

func sendReport(context.Context) error { return nil }

func Example() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()
	leases, err := redislease.New(rdb, redislease.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer leases.Close()

	locker := gocronlock.New(leases, redislease.WithMinHold(time.Minute))
	scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(locker))
	if err != nil {
		log.Fatal(err)
	}
	_, err = scheduler.NewJob(gocron.CronJob("0 * * * *", false), gocron.NewTask(func() error {
		return sendReport(locker.Lease("report").Context()) // ends if the lease is lost
	}), gocron.WithName("report"))
	if err != nil {
		log.Fatal(err)
	}
	scheduler.Start()
}

func every(scheduler gocron.Scheduler, leases *redislease.Client, interval time.Duration, task gocron.Task) error {
	_, err := scheduler.NewJob(gocron.DurationJob(interval), task, gocron.WithName("sync"),
		gocron.WithDistributedJobLocker(gocronlock.New(leases, redislease.WithMinHold(interval*9/10))))
	return err
}
