package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/fencepost/fencepost/internal/units"
)

// A Parser reads a value from text, and gives its normal spelling too. Its
// errors quote no more than the start of the text.
type Parser[T any] func(text string) (value T, shown string, err error)

// maxText is as long as a path can be.
const maxText = 4096

func is(text, word string) bool { return strings.EqualFold(strings.TrimSpace(text), word) }

// Word takes text as it is, but refuses what is almost surely an accident. A
// prefix with an unseen character would split one set of leases into two.
func Word(text string) (string, string, error) {
	switch {
	case len(text) > maxText:
		return "", "", fmt.Errorf("has %d bytes, which is too long", len(text))
	case strings.TrimSpace(text) != text:
		return "", "", fmt.Errorf("%.40q begins or ends with white space: remove it", text)
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", "", fmt.Errorf("%.40q contains an invisible character: remove it", text)
	case strings.TrimLeft(text, `"'“”„‘’«`) != text:
		return "", "", fmt.Errorf("%.40q has quotation marks as part of its value: remove them", text)
	}
	return text, text, nil
}

// userName does not quote a name with white space, which no Redis user has: the
// rest may be a password.
func userName(text string) (string, string, error) {
	if strings.ContainsFunc(text, unicode.IsSpace) {
		return "", "", errors.New("has white space in it: give the name alone, and in a file check the next line's indentation")
	}
	return Word(text)
}

// Boolean takes the usual words for true and false.
func Boolean(text string) (bool, string, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, "true", nil
	case "false", "no", "off", "0":
		return false, "false", nil
	}
	return false, "", fmt.Errorf("%.40q is not true or false", text)
}

// Count reads a whole number.
func Count(least int) Parser[int] {
	return func(text string) (int, string, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
		if err != nil || int(n) < least {
			return 0, "", fmt.Errorf("%.40q is not a whole number from %d to %d", text, least, math.MaxInt32)
		}
		return int(n), strconv.Itoa(int(n)), nil
	}
}

// Rate refuses zero, as Period does.
func Rate(text string) (float64, string, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || n <= 0 {
		return 0, "", fmt.Errorf("%.40q is not a number above 0, such as 20 or 0.5", text)
	}
	return n, strconv.FormatFloat(n, 'f', -1, 64), nil
}

// Size reads a number of bytes, such as 8MiB.
func Size(least int) Parser[int] {
	return func(text string) (int, string, error) {
		n, err := units.ParseSize(text)
		if err == nil && n < least {
			err = fmt.Errorf("%.40q is too small: write a size such as 8MiB", text)
		}
		return n, units.FormatSize(n), err
	}
}

// Duration reads a length of time, zero included.
func Duration(text string) (time.Duration, string, error) {
	d, err := units.ParseDuration(text)
	return d, units.FormatDuration(d), err
}

// Period refuses zero, which the options would silently read as their default.
func Period(text string) (time.Duration, string, error) {
	d, shown, err := Duration(text)
	if err == nil && d == 0 {
		err = fmt.Errorf("%.40q is no time at all: write a duration such as 30s, or leave the key out", text)
	}
	return d, shown, err
}

// OneOf reads one of the given words, in any case.
func OneOf[T any](choices map[string]T) Parser[T] {
	return func(text string) (T, string, error) {
		name := strings.ToLower(strings.TrimSpace(text))
		choice, ok := choices[name]
		if !ok {
			return choice, "", fmt.Errorf("%.40q is not one of %s", text, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
		}
		return choice, name, nil
	}
}

func logLevel(text string) (slog.Level, string, error) {
	if is(text, "warning") {
		text = "warn"
	}
	return OneOf(map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError})(text)
}

func list(text string) ([]string, string, error) {
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(items) == 0 {
		return nil, "", errors.New("the list is empty")
	}
	return items, strings.Join(items, ","), nil
}

func lowerCaseList(text string) ([]string, string, error) { return list(strings.ToLower(text)) }

// mask stands for a password of any length.
const mask = "********"

// A secret is kept behind a pointer, where fmt finds only an address, whatever
// the verb and however deep in unexported fields it lies.
type secret struct{ text *string }

func (s secret) reveal() string {
	if s.text == nil {
		return ""
	}
	return *s.text
}

func password(text string) (secret, string, error) { return secret{&text}, mask, nil }
