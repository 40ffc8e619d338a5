package load

import (
	"errors"
	"testing"
)

type fakeHolder struct {
	token       int64
	err         error
	limit, slot int
}

func (h *fakeHolder) Token() int64 { return h.token }
func (h *fakeHolder) Limit() int   { return max(h.limit, 1) }
func (h *fakeHolder) Slot() int    { return h.slot }
func (h *fakeHolder) Err() error   { return h.err }

func TestTheLedgerTellsViolationsFromTheirLookalikes(t *testing.T) {
	lost := errors.New("lost")
	for name, c := range map[string]struct {
		steps func(*Ledger)
		want  Findings
	}{
		"holders in turn": {func(l *Ledger) {
			first := &fakeHolder{token: 1}
			l.Granted(first)
			l.Done(first)
			l.Granted(&fakeHolder{token: 2})
		}, Findings{}},
		"a grant while another lease is live": {func(l *Ledger) {
			l.Granted(&fakeHolder{token: 1})
			l.Granted(&fakeHolder{token: 2})
		}, Findings{Overlaps: 1, Violations: 1}},
		"a grant after another lease was lost": {func(l *Ledger) {
			first := &fakeHolder{token: 1}
			l.Granted(first)
			first.err = lost
			l.Granted(&fakeHolder{token: 2})
		}, Findings{}},
		"a lost grant that is entered late": {func(l *Ledger) {
			l.Granted(&fakeHolder{token: 2})
			l.Granted(&fakeHolder{token: 1, err: lost})
		}, Findings{}},
		"a token that repeats, and one that falls": {func(l *Ledger) {
			for _, token := range []int64{5, 5, 4, 6} {
				h := &fakeHolder{token: token}
				l.Granted(h)
				l.Done(h)
			}
		}, Findings{TokensNotGrown: 2, Violations: 2}},
		"permits that are entered out of order": {func(l *Ledger) {
			l.Granted(&fakeHolder{token: 2, limit: 2, slot: 1})
			l.Granted(&fakeHolder{token: 1, limit: 2})
		}, Findings{}},
		"a slot that is taken, by a lower token": {func(l *Ledger) {
			l.Granted(&fakeHolder{token: 2, limit: 2})
			l.Granted(&fakeHolder{token: 1, limit: 2})
		}, Findings{Overlaps: 1, TokensNotGrown: 1, Violations: 2}},
		"a reader beside a writer": {func(l *Ledger) {
			l.Granted(&fakeHolder{token: 1})
			l.Granted(&fakeHolder{token: 2, limit: 1000, slot: 1})
		}, Findings{Overlaps: 1, Violations: 1}},
		"two holders of a plain lock": {func(l *Ledger) {
			l.Granted(Tokenless(0))
			l.Done(Tokenless(0))
			l.Granted(Tokenless(1))
			l.Granted(Tokenless(0))
		}, Findings{Overlaps: 1, Violations: 1}},
		"a counter that is too low": {func(l *Ledger) {
			l.Incremented(true)
			l.Incremented(true)
			l.Incremented(false)
			l.Settle(1)
		}, Findings{LostIncrements: 1, Violations: 1}},
		"an unknown outcome that was applied": {func(l *Ledger) {
			l.Incremented(false)
			l.Settle(1)
		}, Findings{}},
		"a counter that is too high": {func(l *Ledger) {
			l.Incremented(true)
			l.Settle(2)
		}, Findings{LostIncrements: 1, Violations: 1}},
		"stale writes": {func(l *Ledger) {
			l.StaleWrite(false)
			l.StaleWrite(true)
		}, Findings{StaleTried: 2, StaleAccepted: 1, Violations: 1}},
	} {
		ledgers := make([]Ledger, 1)
		c.steps(&ledgers[0])
		if got := Total(ledgers); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
