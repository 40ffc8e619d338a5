package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/fencepost/fencepost/redislease"
)

type jsonStatus struct {
	jsonName
	State           string `json:"state"`
	Revoked         bool   `json:"revoked"`
	Provisional     bool   `json:"provisional"`
	Token           int64  `json:"token"`
	Owner           string `json:"owner"`
	Label           string `json:"label"`
	RemainingMS     int64  `json:"remaining_ms"`
	TakeoverDelayMS int64  `json:"takeover_delay_ms"`
	Waiters         int    `json:"waiters"`
	HolderCount     int    `json:"holder_count"`
	Limit           int    `json:"limit"`
	Slot            int    `json:"slot"`
	Released        bool   `json:"released"`
	HeldMS          int64  `json:"held_ms"`
	FirstWaiter     string `json:"first_waiter"`
	WaitedMS        int64  `json:"waited_ms"`
}

func newJSONStatus(s redislease.Status) jsonStatus {
	return jsonStatus{
		jsonName: newJSONName(s.Name), State: s.State.String(), Revoked: s.Revoked, Provisional: s.Provisional,
		Token: s.Token, Owner: s.Owner, Label: s.Label,
		RemainingMS: s.Remaining.Milliseconds(), TakeoverDelayMS: s.TakeoverDelay.Milliseconds(), Waiters: s.Waiters,
		HolderCount: s.Holders, Limit: s.Limit, Slot: s.Slot, Released: s.Released,
		HeldMS: s.HeldFor.Milliseconds(), FirstWaiter: s.FirstWaiter, WaitedMS: s.WaitedFor.Milliseconds(),
	}
}

// statusRow lays out list and watch. Its widths are fixed so that rows can be
// printed as they come, and the texts of any length are last.
const statusRow = "%-7s  %-16s  %8s  %8s  %7s  %8s  %-24s  %-24s  %s\n"

func statusHeader() string {
	return fmt.Sprintf(statusRow, "STATE", "TOKEN", "HELD", "LEFT", "WAITERS", "WAITED", "NAME", "OWNER", "LABEL")
}

func statusLine(s redislease.Status) string {
	token, left, owner := "-", "-", cell(s.Owner)
	if s.State != redislease.Free {
		token, left = strconv.FormatInt(s.Token, 10), rounded(s.Remaining)
	}
	if s.Holders > 1 {
		owner += fmt.Sprintf(" (1 of %d)", s.Holders)
	}
	return fmt.Sprintf(statusRow, stateWord(s), token, age(s.HeldFor), left, strconv.Itoa(s.Waiters), age(s.WaitedFor), cell(s.Name), owner, cell(s.Label))
}

// age is how long something has lasted, where 0 is nothing or not known.
func age(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return rounded(d)
}

func stateWord(s redislease.Status) string {
	if s.Revoked && s.State == redislease.Held {
		return "revoked"
	}
	return s.State.String()
}

// outlook says what will happen to a name, for someone who wonders why it is stuck.
func outlook(s redislease.Status) string {
	free := rounded(s.Remaining + s.TakeoverDelay)
	switch {
	case s.Limit > 1:
		return "The first in line is granted when the holders, cooling ones too, are fewer than its limit and than each of theirs."
	case s.Released:
		return fmt.Sprintf("Its holder has released it. The minimum hold ends in %s.", rounded(s.Remaining))
	case s.State == redislease.Held && s.Revoked:
		return fmt.Sprintf("Its holder is told to stop, at once where there is Pub/Sub. The name is free when it releases, or else in %s.", free)
	case s.State == redislease.Held && s.Provisional:
		return fmt.Sprintf("Just handed to a waiter. If that waiter has stopped, the name is free in %s.", free)
	case s.State == redislease.Held && s.Waiters > 0 && s.HeldFor > s.TTL:
		return fmt.Sprintf("Held for as long as the holder renews. If it has hung, 'leasectl revoke' with --token %d frees the name within %s.",
			s.Token, rounded(s.TTL+s.TakeoverDelay))
	case s.State == redislease.Held:
		return fmt.Sprintf("Held for as long as the holder renews. If it has stopped, the name is free in %s.", free)
	case s.State == redislease.Cooling:
		return fmt.Sprintf("The lease ran out without a release, and its holder may still be working. The takeover delay ends in %s.", rounded(s.Remaining))
	case s.Waiters > 0:
		return "Nobody holds it. The first waiter takes it at its next heartbeat."
	}
	return "Nobody holds it."
}
