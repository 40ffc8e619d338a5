package storetest_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/storetest"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

// flawVariable gives the store in TestConformance a flaw.
const flawVariable = "STORETEST_FLAW"

func newStore(t *testing.T, opts fencedstore.Options) fencedstore.Store {
	t.Helper()
	store, err := newMemory(opts, os.Getenv(flawVariable))
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T, opts fencedstore.Options) fencedstore.Store {
		return newStore(t, opts)
	})
}

// A failure cannot be caught inside a test, so each flaw gets a process.
func TestSuiteFailsAFlawedStore(t *testing.T) {
	for flaw, cases := range map[string][]string{
		"no-token-check":          {"S1_LowerTokenIsRefused", "S2_NothingLandsAfterFence", "S6_RefusalEndsTheHolder", "S7_FenceOutlivesDelete"},
		"no-version-check":        {"S3_VersionMustMatch", "S3_RacingFirstWriters", "S5_RefusalWritesNothing"},
		"no-idempotence":          {"S4_RepeatChangesNothing", "S4_ReusedKey", "S4_RacingCopiesActOnce"},
		"short-window":            {"S4_WindowHolds64"},
		"fence-only-reads":        {"S2_FenceReadsAndShutsOut", "S2_RacingFirstFences"},
		"not-atomic":              {"S3_RacingFirstWriters", "S3_NoUpdateIsLost"},
		"folds-case":              {"OddNames"},
		"fence-expires-with-data": {"S7_FenceOutlivesExpiry", "S7_FenceForCountsFromExpiry"},
	} {
		t.Run(flaw, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v",
				"-test.run=^TestConformance$/^(RoundTrip|"+strings.Join(cases, "|")+")$")
			cmd.Env = append(os.Environ(), flawVariable+"="+flaw)
			out, _ := cmd.CombinedOutput() // it is meant to fail
			want := []string{"PASS: TestConformance/RoundTrip"}
			for _, c := range cases {
				want = append(want, "FAIL: TestConformance/"+c)
			}
			for _, line := range want {
				if !strings.Contains(string(out), line) {
					t.Errorf("no %q in:\n%s", line, out)
				}
			}
		})
	}
}
