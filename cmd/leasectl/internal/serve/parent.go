package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"
)

const (
	// maxUnsent is how much output may wait before we stop reading requests.
	maxUnsent = 256 << 10
	// justNow is how long a line from the parent shows that it runs.
	justNow = 20 * time.Millisecond
)

// A parent is the process at the other end: what we owe it, whether it answers,
// and what its clock says.
type parent struct {
	began time.Time

	mu      sync.Mutex
	changed *sync.Cond // unsent or closed has
	unsent  *bytes.Buffer
	closed  bool
	heard   time.Time
	answer  chan struct{} // closed at its next line; nil unless a ping is out
	clock   *float64      // the least that its clock can have shown at began
}

func newParent() *parent {
	p := &parent{began: time.Now(), unsent: new(bytes.Buffer)}
	p.changed = sync.NewCond(&p.mu)
	return p
}

// send never waits.
func (p *parent) send(out output) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue(out)
}

func (p *parent) queue(out output) {
	if !p.closed {
		_ = json.NewEncoder(p.unsent).Encode(out) // an output is always valid
		p.changed.Broadcast()
	}
}

// write copies what is sent to w, until close is called or w fails.
func (p *parent) write(w io.Writer) error {
	defer p.close()
	for lines := new(bytes.Buffer); ; {
		p.mu.Lock()
		for p.unsent.Len() == 0 && !p.closed {
			p.changed.Wait()
		}
		lines, p.unsent = p.unsent, lines
		p.changed.Broadcast()
		p.mu.Unlock()
		if n, err := lines.WriteTo(w); n == 0 || err != nil {
			return err
		}
	}
}

func (p *parent) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.changed.Broadcast()
}

// awaitRoom keeps a parent that does not read from asking for more.
func (p *parent) awaitRoom() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.unsent.Len() > maxUnsent && !p.closed {
		p.changed.Wait()
	}
}

// hear notes a line, which may say what the parent's clock showed before it was sent.
func (p *parent) hear(now *float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heard = time.Now()
	if p.answer != nil {
		close(p.answer)
		p.answer = nil
	}
	if now != nil {
		if clock := *now - p.heard.Sub(p.began).Seconds(); p.clock == nil || clock > *p.clock {
			p.clock = &clock
		}
	}
}

// answers reports whether the parent shows that it runs before ctx ends.
func (p *parent) answers(ctx context.Context) bool {
	p.mu.Lock()
	if time.Since(p.heard) > justNow && p.answer == nil {
		p.answer = make(chan struct{})
		p.queue(output{Event: "ping"})
	}
	answer := p.answer
	p.mu.Unlock()
	if answer == nil {
		return true
	}
	select {
	case <-answer:
		return true
	case <-ctx.Done():
		return false
	}
}

// onItsClock returns t, or a little before, or nil if the parent has never told the time.
func (p *parent) onItsClock(t time.Time) *float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clock == nil {
		return nil
	}
	return new(*p.clock + t.Sub(p.began).Seconds())
}
