package relay

import (
	"bufio"
	"net"
	"slices"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/alarm"
)

const dialTimeout = 10 * time.Second

// link is a client's connection and its twin to the server.
type link struct {
	relay             *Relay
	client, server    net.Conn
	requests, replies lane
	done              chan struct{}

	subscribed bool
	held       Direction
	holes      Direction
	handshake  [][]byte   // what a copy of a request must be preceded by
	unanswered []exchange // oldest first
}

// lane is one direction of a link.
type lane struct {
	dir   Direction
	queue []parcel
	lossy bool // it lost something, so nothing more may pass
	woken chan struct{}

	crossed time.Time   // when what was last read is through the throttle
	alarm   alarm.Alarm // belongs to the lane's writer
}

// parcel is a message on its way. One without data is the sender's hang-up.
type parcel struct {
	data []byte
	due  time.Time
	trap *Trap // holds it back until released
}

// exchange is a request that awaits its reply.
type exchange struct {
	request Request
	trap    *Trap  // told of the reply
	extra   bool   // the client did not send it, and must not see the reply
	own     []byte // the relay's reply to a request that it did not pass on
}

func (r *Relay) serve(client net.Conn) {
	r.mu.Lock()
	target, refusing := r.target, r.refusing
	r.mu.Unlock()
	if refusing {
		_ = client.Close()
		return
	}
	server, err := net.DialTimeout("tcp", target, dialTimeout)
	if err != nil {
		_ = client.Close()
		return
	}
	r.join(client, server, target)
}

// join links the two, unless the relay has turned away from target meanwhile.
func (r *Relay) join(client, server net.Conn, target string) {
	l := &link{
		relay: r, client: client, server: server, done: make(chan struct{}),
		requests: lane{dir: Requests, woken: make(chan struct{}, 1)},
		replies:  lane{dir: Replies, woken: make(chan struct{}, 1)},
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links[l] = struct{}{}
	if r.closed || r.refusing || r.target != target {
		l.close()
		return
	}
	r.wg.Go(func() { l.read(client, &l.requests, l.onRequest) })
	r.wg.Go(func() { l.read(server, &l.replies, l.onReply) })
	r.wg.Go(l.writeRequests)
	r.wg.Go(l.writeReplies)
}

// close needs the relay's lock.
func (l *link) close() {
	if _, open := l.relay.links[l]; open {
		delete(l.relay.links, l)
		close(l.done)
		_ = l.client.Close()
		_ = l.server.Close()
	}
}

func (l *link) read(from net.Conn, to *lane, handle func(message)) {
	in := bufio.NewReaderSize(&intake{link: l, from: from, lane: to}, 64<<10)
	next := readMessage
	if l.relay.opaque {
		next, handle = readChunk, func(m message) { l.send(to, m.data, nil) }
	}
	for {
		m, err := next(in)
		l.relay.mu.Lock()
		if err != nil {
			l.send(to, nil, nil)
			l.relay.mu.Unlock()
			return
		}
		if _, open := l.relay.links[l]; open {
			handle(m)
		}
		l.relay.mu.Unlock()
	}
}

func (l *link) onRequest(m message) {
	r, request := l.relay, m.request()
	r.commands[request.Command()]++
	if r.ownReply != nil {
		l.unanswered = append(l.unanswered, exchange{own: r.ownReply})
		l.sendOwnReplies()
		return
	}
	switch request.Command() {
	case "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE":
		l.subscribed = true
	case "HELLO", "AUTH", "SELECT", "READONLY", "CLIENT":
		l.handshake = append(l.handshake, m.data)
	default:
		if !l.subscribed && !m.pipelined && len(l.unanswered) == 0 {
			r.roundTrips++
		}
	}

	t := r.spring(Requests, request)
	l.unanswered = append(l.unanswered, exchange{request: request, trap: t})
	switch {
	case t == nil:
		l.send(&l.requests, m.data, nil)
	case t.action == drop:
		l.close()
	case t.action == hold:
		l.send(&l.requests, m.data, t)
	case t.action == duplicate:
		l.unanswered[len(l.unanswered)-1].trap = nil
		l.unanswered = append(l.unanswered, exchange{trap: t, extra: true})
		l.send(&l.requests, slices.Concat(m.data, m.data), nil)
	default:
		t.copied = append(slices.Clone(l.handshake), m.data)
		l.send(&l.requests, m.data, nil)
	}
}

func (l *link) onReply(m message) {
	if len(l.unanswered) == 0 || m.unasked(l.subscribed) {
		l.send(&l.replies, m.data, nil)
		return
	}
	e := l.unanswered[0]
	l.unanswered = l.unanswered[1:]
	defer l.sendOwnReplies()
	if e.trap != nil {
		close(e.trap.answered)
	}
	if e.extra {
		return
	}
	var t *Trap
	if !m.noScript() {
		t = l.relay.spring(Replies, e.request)
	}
	if t != nil && t.action != hold {
		l.send(&l.replies, t.replacement, nil)
		return
	}
	l.send(&l.replies, m.data, t)
}

// sendOwnReplies sends those that no reply of the server's has to precede.
func (l *link) sendOwnReplies() {
	for len(l.unanswered) > 0 && l.unanswered[0].own != nil {
		l.send(&l.replies, l.unanswered[0].own, nil)
		l.unanswered = l.unanswered[1:]
	}
}

func (l *link) send(to *lane, data []byte, heldBy *Trap) {
	holes := l.relay.holes | l.holes
	if l.subscribed {
		holes |= l.relay.subscriberHoles
	}
	if to.lossy = to.lossy || holes&to.dir != 0; to.lossy {
		return
	}
	to.queue = append(to.queue, parcel{data, notBeforeNow(to.crossed).Add(l.relay.delays[to.dir]), heldBy})
	if len(to.queue) == 1 { // otherwise the writer is busy with an earlier one
		to.wake()
	}
}

func (l *link) writeRequests() {
	defer l.requests.alarm.Close()
	for data := l.next(&l.requests); data != nil; data = l.next(&l.requests) {
		_, _ = data.WriteTo(l.server) // the reader reports a broken connection
	}
	// Half a close lets the server run and answer what it has been sent.
	if server, ok := l.server.(interface{ CloseWrite() error }); ok {
		_ = server.CloseWrite()
	}
}

func (l *link) writeReplies() {
	defer l.replies.alarm.Close()
	for data := l.next(&l.replies); data != nil; data = l.next(&l.replies) {
		_, _ = data.WriteTo(l.client) // the reader reports a broken connection
	}
	l.relay.mu.Lock()
	defer l.relay.mu.Unlock()
	l.close()
}

// next waits until the lane's first parcel may go, and returns the data of all
// that may, or nil at the lane's end.
func (l *link) next(from *lane) net.Buffers {
	for {
		data, wait, ended := l.take(from)
		if data != nil || ended {
			return data
		}
		var due <-chan time.Time
		if wait > 0 {
			due = time.After(wait)
			from.alarm.Set(wait)
		}
		select {
		case <-due:
		case <-from.woken:
		case <-l.done:
			return nil
		}
	}
}

// take removes the parcels that may go. If the next one lacks only time, wait is how much.
func (l *link) take(from *lane) (data net.Buffers, wait time.Duration, ended bool) {
	l.relay.mu.Lock()
	defer l.relay.mu.Unlock()
	for len(from.queue) > 0 && (l.relay.held|l.held)&from.dir == 0 {
		p := from.queue[0]
		if p.trap != nil && !p.trap.released {
			break
		}
		if wait := time.Until(p.due); wait > 0 {
			return data, wait, false
		}
		if p.data == nil {
			return data, 0, true
		}
		data = append(data, p.data)
		from.queue[0] = parcel{}
		from.queue = from.queue[1:]
	}
	return data, 0, false
}

func (n *lane) wake() {
	select {
	case n.woken <- struct{}{}:
	default:
	}
}
