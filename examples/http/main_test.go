package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/leasetest"
)

func TestEachOutcomeHasItsStatus(t *testing.T) {
	env := leasetest.New(t, func(o *redislease.Options) { o.WaitLimit = time.Second })
	post := func(id string, want int) {
		t.Helper()
		w := httptest.NewRecorder()
		threads(env.Client, env.Store).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/threads/"+id, strings.NewReader("hello")))
		if w.Code != want {
			t.Errorf("%.10s: got %d, want %d", id, w.Code, want)
		}
	}
	post("1", http.StatusOK)
	post(strings.Repeat("x", 2000), http.StatusBadRequest)
	if _, err := env.Client.Acquire(t.Context(), "thread/2"); err != nil {
		t.Fatal(err)
	}
	post("2", http.StatusConflict)
	env.CutOff()
	post("3", http.StatusServiceUnavailable)

	if got := statusOf(fmt.Errorf("%w: %w", fencedstore.ErrUnknownOutcome, redislease.ErrLost)); got != http.StatusInternalServerError {
		t.Errorf("a save that may have been applied gives %d", got)
	}
}

func TestARequestInFlightOutlastsSIGTERM(t *testing.T) {
	env := leasetest.New(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	earlier, err := env.Client.Acquire(t.Context(), "thread/1")
	if err != nil {
		t.Fatal(err)
	}
	stopping, stop := context.WithCancel(t.Context())
	defer stop()
	served, answered := make(chan error, 1), make(chan string, 1)
	go func() { served <- serve(stopping, listener, env.Client, threads(env.Client, env.Store)) }()
	go func() {
		response, err := http.Post("http://"+listener.Addr().String()+"/threads/1", "text/plain", strings.NewReader("hello"))
		if err != nil {
			answered <- err.Error()
			return
		}
		defer response.Body.Close()
		answered <- response.Status
	}()
	servertest.Eventually(t, "the request's place in line", func() bool {
		status, _ := env.Client.Inspect(t.Context(), "thread/1")
		return status.Waiters == 1
	})

	stop()
	servertest.Eventually(t, "the end of new connections, or of the request", func() bool {
		return len(answered) > 0 || listener.(*net.TCPListener).SetDeadline(time.Time{}) != nil
	})
	if err := earlier.Release(t.Context()); err != nil {
		t.Error(err)
	}
	if got := servertest.Receive(t, "the answer", answered); got != "200 OK" {
		t.Errorf("got %s", got)
	}
	if err := servertest.Receive(t, "the shutdown", served); err != nil {
		t.Error(err)
	}
}
