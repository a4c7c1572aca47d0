package rendezvous

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/tagwire/tagwire/internal/race"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func TestMain(m *testing.M) {
	child.Main()
	if !race.Enabled { // which leaves short time-outs no core to spare
		wait.Overlap()
	}
	goleak.VerifyTestMain(m)
}
