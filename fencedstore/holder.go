package fencedstore

import (
	"errors"
	"sync/atomic"
)

// Holder is the right to write under a name. A *redislease.Lease is one.
type Holder interface {
	Name() string
	Token() int64
	// Err is nil while the right lasts, and then says why it ended.
	Err() error
	// Lose ends the right. Err must be non-nil by the time it returns.
	Lose(cause error)
}

// Static returns a Holder for a token from somewhere else, such as a database
// sequence or another lock service. It lasts until its Lose is called, and its
// Err is then the first cause.
func Static(name string, token int64) Holder {
	return &static{name: name, token: token}
}

type static struct {
	name  string
	token int64
	lost  atomic.Pointer[error]
}

func (s *static) Name() string { return s.name }
func (s *static) Token() int64 { return s.token }

func (s *static) Err() error {
	if cause := s.lost.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (s *static) Lose(cause error) {
	if cause == nil {
		cause = errors.New("the holder gave up")
	}
	s.lost.CompareAndSwap(nil, &cause)
}
