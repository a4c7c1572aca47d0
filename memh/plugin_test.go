package memh

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// buggyAllocation panics in every copy, and when asked about flushes.
type buggyAllocation struct{ hwio.Allocation }

func (buggyAllocation) CopyToHost(_, _ []byte) error   { panic("a bug") }
func (buggyAllocation) CopyFromHost(_, _ []byte) error { panic("a bug") }
func (buggyAllocation) NeedsFlush() bool               { panic("a bug") }
func (buggyAllocation) FlushWrites() error             { return nil }

func TestAPanicInAPluginsCopyIsItsError(t *testing.T) {
	h := BufferRef{Memory: hwio.Memory{Bytes: make([]byte, 1)}, block: &block{plugin: buggyAllocation{}}}
	require.ErrorContains(t, h.CopyIn(0, []byte{1}), "a bug")
	require.ErrorContains(t, h.CopyOut([]byte{1}, 0), "a bug")
}

func TestAPanicInAPluginsFlushIsItsError(t *testing.T) {
	h := BufferRef{block: &block{plugin: buggyAllocation{}}}
	require.ErrorContains(t, h.FlushWrites(), "a bug")
}
