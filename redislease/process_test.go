package redislease_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/redislease"
)

const holderVariable = "FENCEPOST_TEST_HOLDER"

// holdForEver is the child process. It ends when it is killed or its parent goes.
func holdForEver(addr string) {
	c, err := redislease.New(redis.NewClient(&redis.Options{Addr: addr}), options{TTL: 2 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.Acquire(context.Background(), "n"); err != nil {
		log.Fatal(err)
	}
	fmt.Println("held")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func TestL5KilledHolderIsTakenOverAfterItsDelay(t *testing.T) {
	r := onReal(t)
	holder := exec.Command(os.Args[0])
	holder.Env = append(os.Environ(), holderVariable+"="+r.rdb.Options().Addr)
	_, err := holder.StdinPipe()
	r.must(err)
	out, err := holder.StdoutPipe()
	r.must(err)
	r.must(holder.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	r.must(err)

	var events journal
	c := r.client(options{OnEvent: events.add})
	waiting := acquireAsync(t.Context(), c, "n")
	r.awaitWaiters(c, "n", 1)
	r.must(holder.Process.Kill())
	_ = holder.Wait()

	asked := time.Now()
	last := r.status(c, "n")
	freeAt := asked.Add(last.Remaining - time.Millisecond)
	if last.State == redislease.Held {
		freeAt = freeAt.Add(last.TakeoverDelay)
	}
	if got := r.granted(waiting); got.at.Before(freeAt) || got.lease.Token() <= last.Token {
		t.Fatalf("granted %v early, with token %d after %d", freeAt.Sub(got.at), got.lease.Token(), last.Token)
	}
	if e := r.awaitEvents(&events, redislease.Granted, 1)[0]; !e.Takeover || e.Latency <= 0 {
		t.Fatalf("event %+v is no takeover after a wait", e)
	}
}
