// Command http appends each request's body to a thread, one request at a time across all replicas.
//
//	FENCEPOST_REDIS_URL=localhost:6379 go run ./examples/http
//	curl -d hello localhost:8080/threads/42
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fencepost/fencepost"
	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	cfg, err := config.Load("")
	if err != nil {
		return err
	}
	rdb, err := cfg.NewRedis()
	if err != nil {
		return err
	}
	defer rdb.Close()
	store, err := fencedstore.NewRedis(rdb, cfg.StoreOptions())
	if err != nil {
		return err
	}
	opts := cfg.LeaseOptions()
	opts.TTL = 15 * time.Second        // a dead replica's thread is free in 20 s
	opts.WaitLimit = 5 * time.Second   // less than a caller's timeout
	opts.StallLimit = 20 * time.Second // a request that hangs loses its lease
	leases, err := redislease.New(rdb, opts)
	if err != nil {
		return err
	}
	defer leases.Close()
	listener, err := net.Listen("tcp", "localhost:8080")
	if err != nil {
		return err
	}
	stopping, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return serve(stopping, listener, leases, threads(leases, store))
}

func threads(leases *redislease.Client, store fencedstore.Store) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /threads/{id}", func(w http.ResponseWriter, r *http.Request) {
		message, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20)) // first, so a slow caller holds no lease
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		version, err := fencepost.Update(r.Context(), leases, store, "thread/"+r.PathValue("id"),
			func(_ context.Context, last fencedstore.Checkpoint) ([]byte, error) {
				return append(last.Data, message...), nil
			})
		if err != nil {
			log.Print(err) // it names hosts, so it is not for the caller
			http.Error(w, http.StatusText(statusOf(err)), statusOf(err))
			return
		}
		fmt.Fprintln(w, "saved version", version)
	})
	return mux
}

// statusOf tells a caller what to do. After 409 or 503 nothing was saved, so it can try again.
func statusOf(err error) int {
	switch {
	case errors.Is(err, fencedstore.ErrUnknownOutcome): // it may have been saved
		return http.StatusInternalServerError
	case errors.Is(err, redislease.ErrUnavailable), errors.Is(err, fencedstore.ErrUnavailable), errors.Is(err, redislease.ErrClosed):
		return http.StatusServiceUnavailable
	case errors.Is(err, redislease.ErrHeld), errors.Is(err, redislease.ErrLost), errors.Is(err, fencedstore.ErrFenced):
		return http.StatusConflict
	case errors.Is(err, redislease.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, fencedstore.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusInternalServerError
}

// serve drains the server before it shuts the lease client down, which would cancel the requests in flight.
func serve(stopping context.Context, listener net.Listener, leases *redislease.Client, handler http.Handler) error {
	server, failed := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second}, make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-stopping.Done():
	}
	draining, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	drained := server.Shutdown(draining)

	releasing, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return errors.Join(drained, leases.Shutdown(releasing))
}
