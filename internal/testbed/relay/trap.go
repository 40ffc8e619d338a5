package relay

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// Request is a command and its arguments.
type Request []string

// Command returns the command's name in upper case.
func (r Request) Command() string {
	if len(r) == 0 {
		return ""
	}
	return strings.ToUpper(r[0])
}

// Match chooses the request that a trap catches. It must not call the relay.
type Match func(Request) bool

// Command matches any of the named commands, in any letter case.
func Command(names ...string) Match {
	return func(r Request) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, r.Command()) })
	}
}

var isScript = Command("EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO")

// Script matches an EVAL or EVALSHA that has each of args as a whole argument:
// Script() is any script, and Script("renew") one that renews. It passes over
// the probe for a sharding proxy, which goes when it will.
func Script(args ...string) Match {
	return func(r Request) bool {
		isProbe := len(r) > 3 && strings.Contains(r[3], ":probe:{")
		return isScript(r) && !isProbe && !slices.ContainsFunc(args, func(arg string) bool { return !slices.Contains(r[1:], arg) })
	}
}

type action int

const (
	hold action = iota
	drop
	replace
	duplicate
	record
)

// Trap acts once, on the next request that matches or on its reply.
//
// A trap for a reply lets NOSCRIPT pass, since that request did not run. A trap
// for a request cannot know, so have the script loaded before setting one.
type Trap struct {
	relay            *Relay
	dir              Direction
	action           action
	match            Match
	replacement      []byte // for a reply; without one, drop hangs up
	caught, answered chan struct{}

	released bool
	copied   [][]byte // a handshake, then the request
}

// HoldRequest keeps a request from the server until the trap's Release, which
// delivers it even if the client has hung up by then.
func (r *Relay) HoldRequest(m Match) *Trap { return r.set(Requests, hold, m) }

// HoldReply lets a request run, and keeps its reply until the trap's Release.
func (r *Relay) HoldReply(m Match) *Trap { return r.set(Replies, hold, m) }

// DropRequest cuts a request's connection instead of delivering it.
func (r *Relay) DropRequest(m Match) *Trap { return r.set(Requests, drop, m) }

// DropReply lets a request run, and cuts its connection instead of replying.
// For a loss that the client must time out on, use HoldReply and never release.
func (r *Relay) DropReply(m Match) *Trap { return r.set(Replies, drop, m) }

// ReplaceReply lets a request run, and answers with the error text, such as
// "upstream failure", in place of its reply.
func (r *Relay) ReplaceReply(m Match, text string) *Trap {
	return r.arm(&Trap{dir: Replies, action: replace, match: m, replacement: errorReply(text)})
}

// Duplicate delivers a request twice in a row. The client gets the first reply.
func (r *Relay) Duplicate(m Match) *Trap { return r.set(Requests, duplicate, m) }

// Record lets a request pass, and keeps a copy for the trap's Replay.
func (r *Relay) Record(m Match) *Trap { return r.set(Requests, record, m) }

func (r *Relay) set(dir Direction, a action, m Match) *Trap {
	return r.arm(&Trap{dir: dir, action: a, match: m})
}

func (r *Relay) arm(t *Trap) *Trap {
	t.relay, t.caught, t.answered = r, make(chan struct{}), make(chan struct{})
	r.change(func() { r.traps = append(r.traps, t) })
	return t
}

// spring takes out the oldest trap that matches, if any. It needs the lock.
func (r *Relay) spring(dir Direction, request Request) *Trap {
	i := slices.IndexFunc(r.traps, func(t *Trap) bool { return t.dir == dir && t.match(request) })
	if i < 0 {
		return nil
	}
	t := r.traps[i]
	r.traps = slices.Delete(r.traps, i, i+1)
	if dir == Replies {
		close(t.answered)
	}
	close(t.caught)
	return t
}

// Caught is closed once the trap has caught its request or reply.
func (t *Trap) Caught() <-chan struct{} { return t.caught }

// Answered is closed once the server has answered the request, or with
// Duplicate both copies.
func (t *Trap) Answered() <-chan struct{} { return t.answered }

// Release delivers what the trap holds. If it has caught nothing, it never will.
func (t *Trap) Release() {
	t.relay.change(func() {
		t.released = true
		t.relay.traps = slices.DeleteFunc(t.relay.traps, func(other *Trap) bool { return other == t })
	})
}

// Replay delivers the request that Record caught once more, on a new connection
// with the same handshake, and returns the server's reply as RESP.
func (t *Trap) Replay() (string, error) {
	t.relay.mu.Lock()
	target, copied := t.relay.target, t.copied
	t.relay.mu.Unlock()
	if copied == nil {
		return "", errors.New("relay: replay: no request was recorded")
	}
	reply, err := converse(target, copied)
	if err != nil {
		return "", fmt.Errorf("relay: replay: %w", err)
	}
	return string(reply.data), nil
}

func converse(target string, requests [][]byte) (last message, err error) {
	server, err := net.DialTimeout("tcp", target, dialTimeout)
	if err != nil {
		return last, err
	}
	defer func() { _ = server.Close() }()
	if err := server.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return last, err
	}
	in := bufio.NewReader(server)
	for _, request := range requests {
		if _, err := server.Write(request); err != nil {
			return last, err
		}
		if last, err = readMessage(in); err != nil {
			return last, err
		}
	}
	return last, nil
}
