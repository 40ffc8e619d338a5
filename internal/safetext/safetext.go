// Package safetext keeps other people's text from controlling a terminal.
package safetext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Value returns s unchanged if it is plain, visible text, and otherwise quoted
// as in Go. Two different strings never give the same result.
func Value(s string) string {
	if s == "" || s[0] == '"' || strings.TrimSpace(s) != s || !printable(s) {
		return strconv.Quote(s)
	}
	return s
}

// Message escapes whatever is not printable in a text such as an error's, but
// keeps its line breaks and tabs.
func Message(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if char := s[:size]; r == '\n' || r == '\t' || printable(char) {
			out.WriteString(char)
		} else {
			quoted := strconv.Quote(char)
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return out.String()
}

// JSON escapes the unprintable characters that encoding/json leaves raw, such
// as DEL, the C1 controls and direction overrides. The meaning is unchanged.
func JSON(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r < 0x7f || strconv.IsPrint(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) })
}
