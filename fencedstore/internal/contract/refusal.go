package contract

import "errors"

// AtVersion adds to a refusal the version that the name had, for [Settles].
func AtVersion(refusal error, version int64) error { return &versioned{refusal, version} }

type versioned struct {
	error
	version int64
}

func (v *versioned) Unwrap() error { return v.error }

// Settles reports whether err is a refusal that also speaks for every other copy of a
// write that expects this version: none was applied, and none will be (S5).
//
// Fences and versions only grow, so a later copy is refused too, unless the version
// has yet to reach the one expected. An earlier copy that was applied would have made
// this one a repeat, unless it has left the window since.
func Settles(err error, expect int64) bool {
	version, known := expect, false
	if v, ok := errors.AsType[*versioned](err); ok {
		version, known = v.version, expect != AnyVersion
	}
	switch {
	case errors.Is(err, ErrUnknownOutcome):
		return false
	case errors.Is(err, ErrKeyReused):
		return true
	case known && version-expect > WindowLen:
		return false
	}
	return errors.Is(err, ErrFenced) || errors.Is(err, ErrConflict) && (!known || version > expect)
}
