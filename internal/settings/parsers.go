package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/fencepost/fencepost/internal/units"
)

// A parser reads a value from text, and gives its normal spelling too.
type parser[T any] func(text string) (value T, shown string, err error)

func is(text, word string) bool { return strings.EqualFold(strings.TrimSpace(text), word) }

// word takes text as it is, but refuses what is almost surely an accident. A
// prefix with an unseen character would split one set of leases into two.
func word(text string) (string, string, error) {
	switch {
	case strings.TrimSpace(text) != text:
		return "", "", fmt.Errorf("%q begins or ends with white space: remove it", text)
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", "", fmt.Errorf("%q contains an invisible character: remove it", text)
	case strings.TrimLeft(text, `"'“”„‘’«`) != text:
		return "", "", fmt.Errorf("%q has quotation marks as part of its value: remove them", text)
	}
	return text, text, nil
}

// userName does not quote a name with white space, which no Redis user has: the
// rest may be a password.
func userName(text string) (string, string, error) {
	if strings.ContainsFunc(text, unicode.IsSpace) {
		return "", "", errors.New("has white space in it: give the name alone, and in a file check the next line's indentation")
	}
	return word(text)
}

func boolean(text string) (bool, string, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, "true", nil
	case "false", "no", "off", "0":
		return false, "false", nil
	}
	return false, "", fmt.Errorf("%q is not true or false", text)
}

func count(least int) parser[int] {
	return func(text string) (int, string, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
		switch {
		case errors.Is(err, strconv.ErrRange):
			return 0, "", fmt.Errorf("%q is out of range", text)
		case err != nil || int(n) < least:
			return 0, "", fmt.Errorf("%q is not a whole number of %d or more", text, least)
		}
		return int(n), strconv.Itoa(int(n)), nil
	}
}

func size(least int) parser[int] {
	return func(text string) (int, string, error) {
		n, err := units.ParseSize(text)
		if err == nil && n < least {
			err = fmt.Errorf("%q is too small: write a size such as 8MiB", text)
		}
		return n, units.FormatSize(n), err
	}
}

func duration(text string) (time.Duration, string, error) {
	d, err := units.ParseDuration(text)
	return d, units.FormatDuration(d), err
}

// period refuses zero, which the options would silently read as their default.
func period(text string) (time.Duration, string, error) {
	d, shown, err := duration(text)
	if err == nil && d == 0 {
		err = fmt.Errorf("%q is no time at all: write a duration such as 30s, or leave the key out", text)
	}
	return d, shown, err
}

func oneOf(choices ...string) parser[string] {
	return func(text string) (string, string, error) {
		choice := strings.ToLower(strings.TrimSpace(text))
		if !slices.Contains(choices, choice) {
			return "", "", fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
		}
		return choice, choice, nil
	}
}

func splitList(text string) ([]string, error) {
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(items) == 0 {
		return nil, errors.New("the list is empty")
	}
	return items, nil
}

func lowerCaseList(text string) ([]string, string, error) {
	items, err := splitList(strings.ToLower(text))
	return items, strings.Join(items, ","), err
}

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
