//go:build unix && !linux

package child

import (
	"bytes"
	"os/exec"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
)

func (p *Process) awaitStop() {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		state, err := exec.Command("ps", "-o", "state=", "-p", strconv.Itoa(p.PID())).Output()
		return err == nil && bytes.ContainsRune(state, 'T')
	}, patience, time.Millisecond, "the child does not stop")
}
