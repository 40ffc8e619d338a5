// Package joint is how fencepost's public packages reach each other's insides,
// without exporting them and without importing each other.
package joint

// Door gives a public type a way in that only this module can use. The type embeds
// it under an unexported alias, and so gains no exported name.
type Door[T any] struct{ inside T }

// NewDoor returns a door to inside.
func NewDoor[T any](inside T) Door[T] { return Door[T]{inside} }

func (d *Door[T]) open() T { return d.inside }

// Open returns what is behind the door that v embeds.
func Open[T any](v interface{ open() T }) T { return v.open() }
