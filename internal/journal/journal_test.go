package journal

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/completion"
)

var errAttach = errors.New("no room on the device")

// unattachable counts its closes, and panics at a farewell.
type unattachable struct {
	*script
	closes int
}

func (*unattachable) Attach(*hwio.Bell) error { return errAttach }
func (*unattachable) Abandon()                { panic("not attached") }
func (u *unattachable) Close() error          { u.closes++; return nil }

func TestOnlyCloseFollowsAFailedAttach(t *testing.T) {
	first := &unattachable{script: newScript()}
	cq, err := completion.NewCQ()
	require.NoError(t, err)
	defer cq.Close()
	j := New(first, [32]byte{}, false)
	j.Manage(0, lanes, hwio.MinPayload, func(Event) {})
	require.ErrorIs(t, j.Attach(cq.Add(new(witness), false)), errAttach)
	require.NoError(t, j.Close())
	require.Equal(t, 1, first.closes)

	w, later := newWitness(t), &unattachable{script: newScript()}
	w.journal.resume(later, w.journal.generation+1)
	require.NoError(t, w.journal.Close())
	require.Equal(t, 1, later.closes)
}

func TestACarrierThatPanicsAtTheFarewellIsStillClosed(t *testing.T) {
	w, carrier := newWitness(t), &unattachable{script: newScript()}
	w.journal.carrier = carrier
	require.Panics(t, func() { _ = w.journal.Close() })
	require.Equal(t, 1, carrier.closes)
}
