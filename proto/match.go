package proto

import "math"

// Match selects messages by tag: those whose tag, under Mask, equals Tag. A
// receive refuses one with tag bits outside its mask, which would select nothing.
type Match struct{ Tag, Mask uint64 }

// Exact matches one tag.
func Exact(tag uint64) Match { return Match{Tag: tag, Mask: math.MaxUint64} }

// Any matches every tag.
func Any() Match { return Match{} }

// Matches reports whether m selects tag.
func (m Match) Matches(tag uint64) bool { return tag&m.Mask == m.Tag }
