// Package alarm makes timers of about a millisecond punctual.
package alarm
