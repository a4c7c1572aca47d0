package perf

import (
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADeadProcessIsNoticedWhileOthersWait(t *testing.T) {
	spec, err := json.Marshal(brief)
	require.NoError(t, err)
	waiting, err := Start(t.Context(), pairRole, string(spec)) // for a cue that never comes
	require.NoError(t, err)
	dead, err := Start(t.Context(), computeRole, "1ms")
	require.NoError(t, err)

	processes := []*Process{waiting, dead}
	_, err = collect(processes, pairRole)
	assert.ErrorIs(t, err, io.EOF)
	assert.NoError(t, closeAll(processes), "being told to end is no failure")
}
