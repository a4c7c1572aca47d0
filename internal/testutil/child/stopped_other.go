//go:build unix && !linux

package child

import (
	"bytes"
	"os/exec"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// AwaitStop waits until the child has stopped, as it does in Freeze.
func (p *Process) AwaitStop() {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		state, err := exec.Command("ps", "-o", "state=", "-p", strconv.Itoa(p.PID())).Output()
		return err == nil && bytes.ContainsRune(state, 'T')
	}, wait.Patience, time.Millisecond, "the child does not stop")
}
