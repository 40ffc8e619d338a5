// Package reply reads what a script returned into typed values. A value that is
// missing or has the wrong type is an error, never a zero.
package reply

import (
	"fmt"
	"math"
	"strconv"
)

// Reader reads a reply's values in order. After a misread it returns zeros,
// and Err says what went wrong, so a caller reads everything and checks once.
type Reader struct {
	whole any   // for the error's text
	rest  []any // of an array
	lone  bool  // whole is not an array, and is unread
	err   error
}

// Read returns a Reader of an array's elements, or of one value.
func Read(value any) Reader {
	rest, isArray := value.([]any)
	return Reader{whole: value, rest: rest, lone: !isArray && value != nil}
}

// Err returns the first misread.
func (r *Reader) Err() error { return r.err }

// More reports whether there is another value, and nothing was misread.
func (r *Reader) More() bool { return r.err == nil && (r.lone || len(r.rest) > 0) }

// Reject makes the reply a misread, as for a word that the caller does not know.
func (r *Reader) Reject() {
	if r.err == nil {
		r.err = fmt.Errorf("unexpected reply from Redis: %.200s", fmt.Sprint(r.whole))
	}
}

// IsText reports whether the next value is a string.
func (r *Reader) IsText() bool {
	_, ok := r.peek().(string)
	return ok
}

// Text reads a string.
func (r *Reader) Text() string {
	text, ok := r.next().(string)
	if !ok {
		r.Reject()
	}
	return text
}

// Int reads an integer, which a script may have sent as digits, and a server as a double.
func (r *Reader) Int() int64 {
	switch v := r.next().(type) {
	case int64:
		return v
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<53 {
			return int64(v)
		}
	case string:
		if n, err := strconv.ParseInt(v, 10, 64); err == nil {
			return n
		}
	}
	r.Reject()
	return 0
}

// Bool reads 1 or 0.
func (r *Reader) Bool() bool {
	n := r.Int()
	if n != 0 && n != 1 {
		r.Reject()
	}
	return n == 1
}

// Array gives read a Reader of the next value, whose misreads count as r's.
func (r *Reader) Array(read func(*Reader)) {
	elements, ok := r.next().([]any)
	inner := Reader{rest: elements}
	if ok {
		read(&inner)
	}
	if !ok || inner.err != nil {
		r.Reject()
	}
}

func (r *Reader) peek() any {
	switch {
	case !r.More():
		return nil
	case r.lone:
		return r.whole
	}
	return r.rest[0]
}

func (r *Reader) next() any {
	value := r.peek()
	if r.lone = false; len(r.rest) > 0 {
		r.rest = r.rest[1:]
	}
	return value
}
