//go:build !unix

package history

import "time"

// Now reads the wall clock. The suite itself needs Unix signals, so this
// serves only the unit tests.
func Now() Time { return Time(time.Now().UnixNano()) }
