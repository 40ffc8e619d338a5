//go:build !linux

package host

import "errors"

// Pin fails: only Linux lets one process place another.
func Pin(_, _ int) (string, error) {
	return "", errors.New("pinning needs Linux")
}
