package cli

import (
	"strings"
	"testing"
)

func TestHelpGivesEachFlagOneDefault(t *testing.T) {
	for _, command := range []string{"run", "list", "fleet work"} {
		var help strings.Builder
		if status := Main(strings.Fields(command+" --help"), &help, &help); status != 0 || !strings.Contains(help.String(), "(default 10s)") {
			t.Fatalf("%s: status %d, and %s", command, status, &help)
		}
		for line := range strings.Lines(help.String()) {
			if strings.Count(line, "(default ") > 1 || strings.Contains(line, "(default 0s)") {
				t.Errorf("%s: %s", command, line)
			}
		}
	}
}
