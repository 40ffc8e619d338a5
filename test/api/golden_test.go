package api

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

// golden compares the current features with a file in testdata, which has one a line.
func golden(t *testing.T, name string, current []string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	current = slices.Compact(slices.Sorted(slices.Values(current)))
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if diff := only("-", recorded, current) + only("+", current, recorded); diff != "" {
		t.Errorf("%s differs:\n%sIf that is meant, run `go test ./test/api -update`. A change to what the manual shows needs a step in CHANGELOG.md.", path, diff)
	}
}

// only marks the lines that others lacks.
func only(mark string, lines, others []string) (diff string) {
	for _, line := range lines {
		if !slices.Contains(others, line) {
			diff += mark + " " + line + "\n"
		}
	}
	return diff
}
