package storetest_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// memory is a Store in a map, which can be given one flaw.
type memory struct {
	settings contract.Settings
	flaw     string

	mu      sync.Mutex
	records map[string]*record
}

type record struct {
	fence, version int64
	window         []byte
	kept           []fencedstore.Checkpoint // newest first
}

func newMemory(opts fencedstore.Options, flaw string) (*memory, error) {
	s, err := contract.Settings{MaxSize: opts.MaxSize, Keep: opts.Keep, KeepFor: opts.KeepFor}.Resolve()
	return &memory{settings: s, flaw: flaw, records: map[string]*record{}}, err
}

// with runs fn on a name's record, unless the request was bad or ctx has ended.
func (m *memory) with(ctx context.Context, name string, bad error, fn func(*record) error) error {
	if bad != nil {
		return bad
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if m.flaw == "folds-case" {
		name = strings.ToLower(name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records[name] == nil {
		m.records[name] = &record{}
	}
	r := m.records[name]
	if len(r.kept) > 0 && m.settings.KeepFor > 0 && time.Since(r.kept[0].SavedAt) > m.settings.KeepFor {
		r.kept = nil
		if m.flaw == "fence-expires-with-data" {
			*r = record{}
		}
	}
	return fn(r)
}

// pause opens a gap between a check and its write.
func (m *memory) pause() {
	m.mu.Unlock()
	time.Sleep(2 * time.Millisecond)
	m.mu.Lock()
}

func (r *record) read(name string, i int) fencedstore.Checkpoint {
	c := fencedstore.Checkpoint{Version: r.version}
	if i < len(r.kept) {
		c = r.kept[i]
	}
	c.Name, c.Fence, c.Data = name, r.fence, bytes.Clone(c.Data)
	return c
}

func (m *memory) Fence(ctx context.Context, name string, token int64) (c fencedstore.Checkpoint, err error) {
	err = m.with(ctx, name, contract.CheckFence(name, token), func(r *record) error {
		if token < r.fence {
			return &fencedstore.FencedError{Token: token, Max: r.fence}
		}
		if m.flaw != "fence-only-reads" {
			r.fence = token
		}
		c = r.read(name, 0)
		return nil
	})
	return c, err
}

func (m *memory) Put(ctx context.Context, w fencedstore.Write) (int64, error) {
	return m.write(ctx, contract.OpSave, w)
}

func (m *memory) Delete(ctx context.Context, w fencedstore.Write) (int64, error) {
	return m.write(ctx, contract.OpDelete, w)
}

func (m *memory) write(ctx context.Context, op string, w fencedstore.Write) (version int64, err error) {
	if w.Key == "" || m.flaw == "no-idempotence" {
		w.Key = contract.NewKey()
	}
	entry := contract.NewEntry(op, w.Key, w.Data)
	err = m.with(ctx, w.Name, m.settings.CheckWrite(op, w.Name, w.Token, w.Expect, len(w.Data)), func(r *record) error {
		first, same := entry.Lookup(r.window, r.version)
		switch {
		case same:
			version = first
			return nil
		case first != 0:
			return fencedstore.ErrKeyReused
		case w.Token < r.fence && m.flaw != "no-token-check":
			return &fencedstore.FencedError{Token: w.Token, Max: r.fence}
		case w.Expect != r.version && w.Expect != fencedstore.AnyVersion && m.flaw != "no-version-check":
			return &fencedstore.ConflictError{Expect: w.Expect, Current: r.version}
		case m.flaw == "not-atomic":
			m.pause()
		}
		r.fence, r.version, r.window = max(r.fence, w.Token), r.version+1, entry.Push(r.window)
		if m.flaw == "short-window" {
			r.window = r.window[:min(len(r.window), 63*contract.EntryLen)]
		}
		version = r.version
		if op == contract.OpDelete {
			r.kept = nil
			return nil
		}
		c := fencedstore.Checkpoint{Exists: true, Version: version, Token: w.Token, Data: bytes.Clone(w.Data), SavedAt: time.Now()}
		r.kept = slices.Insert(r.kept[:min(len(r.kept), max(m.settings.Keep, 1)-1)], 0, c)
		return nil
	})
	return version, err
}

func (m *memory) Get(ctx context.Context, name string) (c fencedstore.Checkpoint, err error) {
	err = m.with(ctx, name, contract.CheckName(name), func(r *record) error {
		if c = r.read(name, 0); !c.Exists {
			return fencedstore.ErrNotFound
		}
		return nil
	})
	return c, err
}

func (m *memory) History(ctx context.Context, name string, q fencedstore.Query) (list []fencedstore.Checkpoint, err error) {
	err = m.with(ctx, name, contract.CheckQuery(name, q.Before, q.Limit), func(r *record) error {
		for i := range r.kept {
			c := r.read(name, i)
			if q.NoData {
				c.Data = nil
			}
			if (q.Before == 0 || c.Version < q.Before) && (q.Limit == 0 || len(list) < q.Limit) {
				list = append(list, c)
			}
		}
		return nil
	})
	return list, err
}
