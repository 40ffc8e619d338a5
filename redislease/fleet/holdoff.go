package fleet

import (
	"sync"
	"time"
)

const (
	// longestHoldOff covers a report's longest retry wait, and the second that
	// go-redis can take to notice that a server is back.
	longestHoldOff = 3 * time.Second
	// A call this slow may have sat out an outage.
	slowCall = time.Second
)

// holdOff follows a worker's calls to the set. An outage lets every lease expire,
// so after one the worker begins no takeover until the others have had time to
// say that they are alive. The hold-off is in proportion to the silence, so that
// a link which fails now and then does not stop takeovers for good.
type holdOff struct {
	mu     sync.Mutex
	heard  time.Time // the last answer
	failed bool      // a call has failed since
	until  time.Time // of the hold-off
}

func (c *holdOff) note(sent, now time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.failed = true
		return
	}
	// A Redis that is always slow gets a hold-off only half of the time.
	slow := now.Sub(sent) > slowCall && now.Sub(c.until) > longestHoldOff
	if c.failed || slow {
		silence := min(now.Sub(c.heard), longestHoldOff)
		if until := now.Add(min(4*silence, longestHoldOff)); until.After(c.until) {
			c.until = until
		}
	}
	c.heard, c.failed = now, false
}

// left returns how much longer takeovers must wait, if it is positive.
func (c *holdOff) left(now time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.After(c.until) {
		return 0
	}
	return c.until.Sub(now)
}
