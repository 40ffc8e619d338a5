package storetest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/fencepost/fencepost/fencedstore"
)

type write = fencedstore.Write

const (
	name       = "thread/42"
	anyVersion = fencedstore.AnyVersion
	maxToken   = 1<<53 - 1
)

// probe is one case's test and store. Its checks end the case when they fail,
// so only the case's own goroutine may use them.
type probe struct {
	*testing.T
	store fencedstore.Store
}

// state is a checkpoint in a form that can be compared.
type state struct {
	Exists                bool
	Version, Token, Fence int64
	Data                  string
}

func stateOf(c fencedstore.Checkpoint) state {
	return state{c.Exists, c.Version, c.Token, c.Fence, string(c.Data)}
}

func (s state) String() string {
	return fmt.Sprintf("{exists %t, version %d, token %d, fence %d, %d bytes %.40q}",
		s.Exists, s.Version, s.Token, s.Fence, len(s.Data), s.Data)
}

func save(token, expect int64, data string) write {
	return write{Name: name, Token: token, Expect: expect, Data: []byte(data)}
}

func keyed(key string, w write) write {
	w.Key = key
	return w
}

func named(name string, w write) write {
	w.Name = name
	return w
}

func (p *probe) put(w write, want int64) {
	p.Helper()
	if got, err := p.store.Put(p.Context(), w); err != nil || got != want {
		p.Fatalf("Put(%.40q, token %d, expect %d) = %d, %v; want version %d", w.Name, w.Token, w.Expect, got, err, want)
	}
}

func (p *probe) delete(w write, want int64) {
	p.Helper()
	if got, err := p.store.Delete(p.Context(), w); err != nil || got != want {
		p.Fatalf("Delete(%.40q, token %d, expect %d) = %d, %v; want version %d", w.Name, w.Token, w.Expect, got, err, want)
	}
}

func (p *probe) tryPut(w write) error {
	_, err := p.store.Put(p.Context(), w)
	return err
}

func (p *probe) tryDelete(w write) error {
	_, err := p.store.Delete(p.Context(), w)
	return err
}

func (p *probe) tryFence(name string, token int64) error {
	_, err := p.store.Fence(p.Context(), name, token)
	return err
}

func (p *probe) fence(name string, token int64) state {
	p.Helper()
	c, err := p.store.Fence(p.Context(), name, token)
	if err != nil {
		p.Fatalf("Fence(%.40q, %d): %v", name, token, err)
	}
	return p.wellFormed("Fence", name, c)
}

func (p *probe) get(name string) state {
	p.Helper()
	c, err := p.store.Get(p.Context(), name)
	if c.Exists && err != nil || !c.Exists && !errors.Is(err, fencedstore.ErrNotFound) {
		p.Fatalf("Get(%.40q) = %v, %v; want a checkpoint or ErrNotFound", name, stateOf(c), err)
	}
	return p.wellFormed("Get", name, c)
}

func (p *probe) history(q fencedstore.Query) []state {
	p.Helper()
	list, err := p.store.History(p.Context(), name, q)
	if err != nil {
		p.Fatalf("History(%+v): %v", q, err)
	}
	var states []state
	for _, c := range list {
		states = append(states, p.wellFormed("History", name, c))
	}
	return states
}

func (p *probe) wellFormed(method, name string, c fencedstore.Checkpoint) state {
	p.Helper()
	if c.Name != name {
		p.Fatalf("%s(%.40q) has the Name %.40q", method, name, c.Name)
	}
	if c.Exists == c.SavedAt.IsZero() {
		p.Fatalf("%s(%.40q) has Exists %t and SavedAt %v", method, name, c.Exists, c.SavedAt)
	}
	return stateOf(c)
}

func (p *probe) same(what string, got, want state) {
	p.Helper()
	if got != want {
		p.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// holds checks what Get says of the usual name.
func (p *probe) holds(want state) {
	p.Helper()
	p.same("Get", p.get(name), want)
}

var outcomes = []error{
	fencedstore.ErrFenced, fencedstore.ErrConflict, fencedstore.ErrKeyReused, fencedstore.ErrTooLarge,
	fencedstore.ErrNotFound, fencedstore.ErrUnknownOutcome, fencedstore.ErrUnavailable, fencedstore.ErrInvalid,
}

// refused checks that err matches want, and no other sentinel.
func (p *probe) refused(err, want error) {
	p.Helper()
	if !errors.Is(err, want) {
		p.Fatalf("got the error %v; want %q", err, want)
	}
	for _, other := range outcomes {
		if !errors.Is(want, other) && errors.Is(err, other) {
			p.Fatalf("the error %v matches %q as well as %q", err, other, want)
		}
	}
}

func (p *probe) fenced(err error, token, fence int64) {
	p.Helper()
	p.refused(err, fencedstore.ErrFenced)
	if e, ok := errors.AsType[*fencedstore.FencedError](err); !ok || e.Token != token || e.Max != fence {
		p.Fatalf("got the error %v; want a *FencedError with Token %d and Max %d", err, token, fence)
	}
}

func (p *probe) conflict(err error, expect, current int64) {
	p.Helper()
	p.refused(err, fencedstore.ErrConflict)
	if e, ok := errors.AsType[*fencedstore.ConflictError](err); !ok || e.Expect != expect || e.Current != current {
		p.Fatalf("got the error %v; want a *ConflictError with Expect %d and Current %d", err, expect, current)
	}
}

// race runs fn on n goroutines that start together, and returns their errors.
func race(n int, fn func(i int) error) []error {
	errs := make([]error, n)
	start := make(chan struct{})
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			<-start
			errs[i] = fn(i)
		})
	}
	close(start)
	wg.Wait()
	return errs
}

func (p *probe) noErrors(errs ...error) {
	p.Helper()
	if err := errors.Join(errs...); err != nil {
		p.Fatal(err)
	}
}
