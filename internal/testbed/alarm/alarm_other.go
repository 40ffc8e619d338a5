//go:build !linux

package alarm

import "time"

// Alarm is for Linux, where Go's timers are up to a millisecond late without it.
type Alarm struct{}

// Set wakes the runtime after d.
func (*Alarm) Set(time.Duration) {}

// Close frees the alarm.
func (*Alarm) Close() {}
