package queues

import (
	"fmt"
	"math"

	"github.com/tagwire/tagwire/proto"
)

// Check refuses a match with tag bits outside its mask, which selects nothing.
func Check(m proto.Match) error {
	if m.Tag&^m.Mask == 0 {
		return nil
	}
	return strayBits(m)
}

func strayBits(m proto.Match) error {
	return fmt.Errorf("tag %#x has bits outside mask %#x: use Exact(%#x) for that one tag, Any() for all, or a Mask that covers the Tag",
		m.Tag, m.Mask, m.Tag)
}

func exact(m proto.Match) bool { return m.Mask == math.MaxUint64 }
