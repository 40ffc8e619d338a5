package child

import (
	"bytes"
	"context"
	"io"
	"sync"
)

// A Transcript keeps a stream, so that its writer never waits for a reader.
// Read, Until and Line each go on from where the last of them stopped.
type Transcript struct {
	mu    sync.Mutex
	text  []byte
	read  int
	ended bool
	grown chan struct{} // closed at the next change, if anyone waits
}

// Follow returns a transcript of r, which it reads until an error.
func Follow(r io.Reader) *Transcript {
	t := new(Transcript)
	go func() {
		_, _ = io.Copy(t, r)
		t.end()
	}()
	return t
}

func (t *Transcript) Write(p []byte) (int, error) {
	t.change(func() { t.text = append(t.text, p...) })
	return len(p), nil
}

func (t *Transcript) end() { t.change(func() { t.ended = true }) }

func (t *Transcript) change(edit func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if edit(); t.grown != nil {
		close(t.grown)
		t.grown = nil
	}
}

// String returns the whole stream so far, read or not.
func (t *Transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}

func (t *Transcript) Read(p []byte) (n int, err error) {
	err = t.await(context.Background(), func(unread []byte) bool {
		n = copy(p, unread)
		t.read += n
		return len(unread) > 0
	})
	return n, err
}

// Until reads past the next text, and returns what came before it. If the stream
// ends first, the error is io.EOF.
func (t *Transcript) Until(ctx context.Context, text string) (before string, err error) {
	err = t.await(ctx, func(unread []byte) bool {
		head, _, found := bytes.Cut(unread, []byte(text))
		if before = string(head); found {
			t.read += len(head) + len(text)
		}
		return found
	})
	return before, err
}

// Line reads the next line.
func (t *Transcript) Line(ctx context.Context) (string, error) { return t.Until(ctx, "\n") }

// await calls take under the lock, now and after each change, until it returns true.
func (t *Transcript) await(ctx context.Context, take func(unread []byte) bool) error {
	for {
		t.mu.Lock()
		if t.grown == nil {
			t.grown = make(chan struct{})
		}
		taken, ended, grown := take(t.text[t.read:]), t.ended, t.grown
		t.mu.Unlock()
		if taken {
			return nil
		}
		if ended {
			return io.EOF
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
