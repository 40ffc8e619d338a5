package fencedstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

// scripted is a Store that answers each call with the next of its errors, and
// then with the last for ever. A write that succeeds gets the version it expects.
type scripted struct {
	fencedstore.Store
	answers []error
	during  func(context.Context) // runs inside each call, if set
	writes  []fencedstore.Write
}

func (s *scripted) answer(ctx context.Context) (err error) {
	if s.during != nil {
		s.during(ctx)
	}
	if len(s.answers) > 0 {
		err = s.answers[0]
	}
	if len(s.answers) > 1 {
		s.answers = s.answers[1:]
	}
	return err
}

func (s *scripted) Fence(ctx context.Context, name string, token int64) (fencedstore.Checkpoint, error) {
	return fencedstore.Checkpoint{Name: name, Fence: token}, s.answer(ctx)
}

func (s *scripted) Put(ctx context.Context, w fencedstore.Write) (int64, error) {
	w.Data = bytes.Clone(w.Data)
	s.writes = append(s.writes, w)
	if err := s.answer(ctx); err != nil {
		return 0, err
	}
	return w.Expect + 1, nil
}

var (
	errDown     = fmt.Errorf("%w: connection refused", fencedstore.ErrUnavailable)
	errPassword = errors.New("wrong password")
	errUnknown  = &fencedstore.UnknownOutcomeError{Key: "k", Err: io.EOF}
	errFenced   = &fencedstore.FencedError{Token: 17, Max: 19}
)

// withWriter runs test on a fake clock.
func withWriter(t *testing.T, test func(*testing.T, *scripted, fencedstore.Holder, *fencedstore.Writer)) {
	synctest.Test(t, func(t *testing.T) {
		store, holder := &scripted{}, fencedstore.Static(name, 17)
		test(t, store, holder, open(t, store, holder))
	})
}

func TestWriterRetriesPassingFaultsWithOneKey(t *testing.T) {
	withWriter(t, func(t *testing.T, s *scripted, h fencedstore.Holder, w *fencedstore.Writer) {
		s.answers = []error{errDown, errUnknown, &net.OpError{Op: "dial", Err: errors.New("refused")}, io.EOF, nil}
		save(t, w, "a", 1)
		save(t, w, "a", 2)
		key := s.writes[0].Key
		if i := slices.IndexFunc(s.writes, func(w fencedstore.Write) bool { return w.Key != key }); key == "" || i != 5 {
			t.Fatalf("want five tries with one key, and then a new key; got %+v", s.writes)
		}
		must(t, h.Err())
	})
}

func TestWriterStopsRetrying(t *testing.T) {
	errLost := errors.New("the lease was lost")
	for why, c := range map[string]struct {
		answer  error
		atOneS  func(context.CancelFunc, fencedstore.Holder)
		after   time.Duration
		matches error
	}{
		"after 30 seconds":      {answer: errDown, after: 30 * time.Second, matches: errDown},
		"when it cannot heal":   {answer: errPassword, matches: errPassword},
		"when the data is big":  {answer: fencedstore.ErrTooLarge, matches: fencedstore.ErrTooLarge},
		"when the context ends": {errDown, func(cancel context.CancelFunc, _ fencedstore.Holder) { cancel() }, time.Second, context.Canceled},
		"when the holder ends":  {errDown, func(_ context.CancelFunc, h fencedstore.Holder) { h.Lose(errLost) }, time.Second, errLost},
	} {
		t.Run(why, func(t *testing.T) {
			withWriter(t, func(t *testing.T, s *scripted, h fencedstore.Holder, w *fencedstore.Writer) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if c.atOneS != nil {
					time.AfterFunc(time.Second, func() { c.atOneS(cancel, h) })
				}
				start := time.Now()
				s.answers = []error{c.answer}
				s.during = func(context.Context) {
					if time.Since(start) > c.after {
						t.Errorf("a try started after %v", time.Since(start))
					}
				}
				_, err := w.Save(ctx, nil)
				wantError(t, err, c.answer, c.matches)
				wantOtherError(t, err, fencedstore.ErrUnknownOutcome, context.DeadlineExceeded)
				if took := time.Since(start); took < c.after || took > c.after+250*time.Millisecond {
					t.Fatalf("Save took %v; want %v", took, c.after)
				}
				if lost := h.Err(); lost != nil && !errors.Is(lost, errLost) {
					t.Fatalf("a fault ended the holder: %v", lost)
				}
			})
		})
	}
}

func TestWriterCutsShortARetryThatHangs(t *testing.T) {
	withWriter(t, func(t *testing.T, s *scripted, _ fencedstore.Holder, w *fencedstore.Writer) {
		s.answers = []error{errDown, &fencedstore.UnknownOutcomeError{Key: "k", Err: context.DeadlineExceeded}}
		s.during = func(ctx context.Context) {
			if len(s.writes) > 1 {
				<-ctx.Done()
			}
		}
		start := time.Now()
		_, err := w.Save(t.Context(), nil)
		wantError(t, err, fencedstore.ErrUnknownOutcome, errDown)
		if took := time.Since(start); took != 30*time.Second {
			t.Fatalf("Save took %v", took)
		}
	})
}

func TestS5WriterSettlesAnUnknownOutcomeFirst(t *testing.T) {
	withWriter(t, func(t *testing.T, s *scripted, _ fencedstore.Holder, w *fencedstore.Writer) {
		s.answers = []error{errUnknown, errPassword}
		data := []byte("first")
		_, err := w.Save(t.Context(), data)
		key := unknownKey(t, err)
		clear(data)

		_, err = w.Save(t.Context(), []byte("never started"))
		wantError(t, err, fencedstore.ErrUnknownOutcome, errPassword)
		if w.Last().Exists {
			t.Fatal("Last shows a write that is not settled")
		}

		s.answers = nil
		save(t, w, "second", 2)
		last := len(s.writes) - 1
		for _, sent := range s.writes[:last] {
			if sent.Key != key || sent.Expect != 0 || string(sent.Data) != "first" {
				t.Fatalf("before the first write was settled, the Writer sent %+v", sent)
			}
		}
	})
}

func TestS5RefusalSettlesAnUnknownOutcome(t *testing.T) {
	withWriter(t, func(t *testing.T, s *scripted, h fencedstore.Holder, w *fencedstore.Writer) {
		s.answers = []error{errUnknown, errFenced}
		_, err := w.Save(t.Context(), nil)
		wantOtherError(t, err, fencedstore.ErrUnknownOutcome)
		wantError(t, h.Err(), errFenced)
	})
}

// A holder that guards two checkpoints can be fenced on the other one, which
// says nothing about this write.
func TestS5HoldersEndDoesNotSettleAnUnknownOutcome(t *testing.T) {
	withWriter(t, func(t *testing.T, s *scripted, h fencedstore.Holder, w *fencedstore.Writer) {
		s.answers = []error{errUnknown, errDown}
		time.AfterFunc(time.Second, func() { h.Lose(errFenced) })
		_, err := w.Save(t.Context(), nil)
		unknownKey(t, err)
	})
}

// deaf is a Holder whose Lose does nothing.
type deaf struct{ fencedstore.Holder }

func (deaf) Lose(error) {}

func TestWriterStartsNothingOnceItsHolderHasEnded(t *testing.T) {
	withWriter(t, func(t *testing.T, s *scripted, h fencedstore.Holder, w *fencedstore.Writer) {
		refused := open(t, s, deaf{fencedstore.Static(name, 17)})
		s.answers = []error{errFenced, errUnknown, errPassword}
		_, err := refused.Save(t.Context(), nil)
		wantError(t, err, errFenced)
		_, err = w.Save(t.Context(), nil)
		unknownKey(t, err)

		cause := errors.New("the first cause")
		h.Lose(cause)
		h.Lose(errors.New("a later cause"))
		s.during = func(context.Context) { t.Error("the store was called") }
		_, err = w.Save(t.Context(), nil)
		wantError(t, err, cause)
		wantError(t, w.Delete(t.Context()), cause)
		_, err = fencedstore.Open(t.Context(), s, h)
		wantError(t, err, cause)
		_, err = refused.Save(t.Context(), nil)
		wantError(t, err, errFenced)
	})
}

func TestCancelledSaveDoesNotWaitForItsTurn(t *testing.T) {
	withWriter(t, func(t *testing.T, s *scripted, _ fencedstore.Holder, w *fencedstore.Writer) {
		s.during = func(context.Context) { time.Sleep(time.Hour) }
		wait := make(chan error)
		go func() {
			_, err := w.Save(t.Context(), []byte("slow"))
			wait <- err
		}()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := w.Save(ctx, []byte("impatient"))
		wantError(t, err, context.DeadlineExceeded)
		if w.Last().Exists {
			t.Fatal("the second Save, or Last, waited for the first")
		}
		must(t, <-wait)
	})
}

func TestOpenRetriesAndChecksItsArguments(t *testing.T) {
	withWriter(t, func(t *testing.T, s *scripted, h fencedstore.Holder, _ *fencedstore.Writer) {
		s.answers = []error{errDown, errUnknown, nil}
		open(t, s, h, nil)

		_, err := fencedstore.Open(t.Context(), nil, h)
		wantError(t, err, fencedstore.ErrInvalid)
		_, err = fencedstore.Open(t.Context(), s, nil)
		wantError(t, err, fencedstore.ErrInvalid)

		h.Lose(nil)
		wantOtherError(t, h.Err())
	})
}

func TestLastFollowsEachWrite(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		store := newStore(t, servertest.Client(t, server), fencedstore.Options{})
		put(t, store, write(17, 0, "inherited"), 1)
		holder := fencedstore.Static("the lease", 19)
		w, other := open(t, store, holder, fencedstore.WithName(name)), open(t, store, holder)
		matchesStore := func() {
			t.Helper()
			clear(w.Last().Data)
			got := w.Last()
			want, _ := store.Get(t.Context(), name)
			if got.SavedAt.Sub(want.SavedAt).Abs() < time.Minute {
				got.SavedAt = want.SavedAt
			}
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("Last = %+v\nGet  = %+v", got, want)
			}
		}
		matchesStore()
		data := []byte("saved")
		_, err := w.Save(t.Context(), data)
		must(t, err)
		clear(data)
		matchesStore()
		save(t, other, "elsewhere", 1)
		must(t, w.Delete(t.Context()))
		matchesStore()
		save(t, w, "again", 4)
		matchesStore()
	})
}

func TestS5WriterSettlesOnRedis(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		r := newRig(t, server, fencedstore.Options{})
		holder := fencedstore.Static(name, 1)
		w := open(t, r.store, holder)
		// First a write that was applied, and then one that was not.
		for i, hold := range []func(relay.Match) *relay.Trap{r.relay.HoldReply, r.relay.HoldRequest} {
			trap := hold(relay.Script())
			ctx, cancel := context.WithCancel(t.Context())
			wait := inBackground(t, func() (int64, error) { return w.Save(ctx, []byte("in doubt")) })
			servertest.Receive(t, "the save to be caught", trap.Caught())
			cancel()
			_, err := wait()
			unknownKey(t, err)

			version := int64(2*i + 2)
			save(t, w, "next", version)
			trap.Release()
			servertest.Receive(t, "the first copy to run", trap.Answered())
			wantStored(t, r.direct, version, "next")
		}
		must(t, holder.Err())
	})
}
