package safetext_test

import (
	"encoding/json"
	"testing"

	"go.uber.org/goleak"

	"github.com/fencepost/fencepost/internal/safetext"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestValueQuotesAllButPlainText(t *testing.T) {
	for text, want := range map[string]string{
		"thread/42": "thread/42", "größe 日本": "größe 日本", "": `""`, "a ": `"a "`, `"a"`: `"\"a\""`,
		"\x1b[2J": `"\x1b[2J"`, "a\nb": `"a\nb"`, "\u009b": `"\u009b"`, "\x9b": `"\x9b"`, "\u202e": `"\u202e"`,
	} {
		if got := safetext.Value(text); got != want {
			t.Errorf("Value(%q) = %s; want %s", text, got, want)
		}
	}
}

func TestMessageKeepsLinesAndEscapesTheRest(t *testing.T) {
	if got, want := safetext.Message("a \"b\"\n\tc\r\x1b\xff"), "a \"b\"\n\t"+`c\r\x1b\xff`; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestJSONKeepsItsMeaning(t *testing.T) {
	const text = "é\x7f\u009b\u202e\U000e0001"
	encoded, err := json.Marshal(text)
	if err != nil {
		t.Fatal(err)
	}
	safe := safetext.JSON(encoded)
	if want := `"é\u007f\u009b\u202e\udb40\udc01"`; string(safe) != want {
		t.Errorf("got %s; want %s", safe, want)
	}
	var back string
	if err := json.Unmarshal(safe, &back); err != nil || back != text {
		t.Errorf("read back %q, %v", back, err)
	}
}
