package redislease

import (
	"sync"
	"sync/atomic"
	"time"
)

// news is an answer, a hand-off, or with neither a nudge to ask Redis now.
type news struct {
	answer *attempt
	offer  *offer
}

// mailbox is where a waiter gets its news. Mailboxes are reused, so one may
// hold news for an earlier waiter. That is harmless: answers and hand-offs
// carry the id that they are for, and a nudge costs only a request.
type mailbox struct {
	news   chan news
	timer  *time.Timer
	missed atomic.Bool
}

var mailboxes = sync.Pool{New: func() any {
	m := &mailbox{news: make(chan news, 8)}
	m.timer = time.AfterFunc(time.Hour, func() { m.post(news{}) })
	return m
}}

func openMailbox() *mailbox { return mailboxes.Get().(*mailbox) }

// post never blocks. When the waiter is far behind it drops the news, and
// makes sure that the waiter wakes once more and finds missedNews true.
func (m *mailbox) post(n news) {
	if !m.fits(n) {
		m.missed.Store(true)
		m.fits(news{})
	}
}

func (m *mailbox) fits(n news) bool {
	select {
	case m.news <- n:
		return true
	default:
		return false
	}
}

func (m *mailbox) missedNews() bool { return m.missed.Swap(false) }

func (m *mailbox) nudgeIn(d time.Duration) { m.timer.Reset(d) }

func (m *mailbox) close() {
	m.timer.Stop()
	for len(m.news) > 0 {
		<-m.news
	}
	mailboxes.Put(m)
}
