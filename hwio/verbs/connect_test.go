//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"context"
	"io"
	"net/netip"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
)

func TestOpenDescribesAndChoosesDevices(t *testing.T) {
	needDevices(t)
	all := openOn(t, rc, "eth0").Attributes()
	assert.Equal(t, 50, all.Rank)
	assert.Len(t, all.Domains, 2)
	require.Len(t, all.Devices, 2)
	assert.Contains(t, all.Devices[0], "rxe0:1: RoCE v2, GID 1 (198.51.100.1), MTU 4096")

	chosen := openOn(t, ud, "eth0", "rxe1:1:0").Attributes()
	assert.Equal(t, -1, chosen.Rank)
	require.Len(t, chosen.Devices, 1)
	assert.Contains(t, chosen.Devices[0], "rxe1:1: RoCE v2, GID 0 (fe80::")

	for name, cause := range map[string]string{"rxe0:2": "no such port", "rxe0:1:9": "GID 9", "rxe0:x": "want DEVICE"} {
		_, err := rc.Open(options("rxe1", name))
		assert.ErrorContains(t, err, cause)
	}
}

func TestLanesTakeDevicesInTurn(t *testing.T) {
	forBoth(t, func(t *testing.T, tr transport) {
		left, right := openOn(t, tr), openOn(t, tr, "rxe1")
		for lane, want := range []string{"rxe0:1", "rxe1:1", "rxe0:1"} {
			links := loopbackLinks(t)
			links[0].lane, links[1].lane = lane, lane
			a, b := connectOver(t, left, right, links)
			assert.Equal(t, want, a.Caps().Device)
			exchange(attach(t, a), attach(t, b), frame(lane, 100))
		}
	})
}

func TestFabricsThatDoNotMeetAreRefused(t *testing.T) {
	forBoth(t, func(t *testing.T, tr transport) {
		left, right := openOn(t, tr, "rxe0"), openOn(t, tr, "rxe1")
		_, errs := handshake(t, left, openOn(t, tr, "rxe1:1:0"), loopbackLinks(t))
		assert.ErrorContains(t, errs[0], "different IP versions")
		assert.ErrorContains(t, errs[1], "different IP versions")

		a, b := connect(t, left, right)
		exchange(a, b, frame(0, 8)) // so that the neighbours are known
		impair(t, "loss 100%")
		_, errs = handshake(t, left, right, loopbackLinks(t))
		assert.ErrorContains(t, errs[0], "over the fabric")
		assert.ErrorContains(t, errs[1], "over the fabric")
		a.inner().abort(io.EOF) // lingering could deliver nothing
		b.inner().abort(io.EOF)
	})
}

// The dialler stops once it has the offer of a lifeline, or the word to greet.
func TestPeerThatPausesInTheHandshakeIsNotRefused(t *testing.T) {
	needDevices(t)
	t.Parallel()
	for name, nth := range map[string]int{"lifeline": 2, "greeting": 4} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			left, links, received := openOn(t, ud, "rxe0"), loopbackLinks(t), 0
			links[0].tamper = func(message []byte) []byte {
				if received++; received == nth {
					left.ports[0].mu.Lock()
					defer left.ports[0].mu.Unlock()
					time.Sleep(greetRound * (greetRounds + 1))
				}
				return message
			}
			a, b := connectOver(t, left, openOn(t, ud, "rxe1"), links)
			exchange(attach(t, a), attach(t, b), frame(1, 8))
		})
	}
}

func TestBadAddressIsRefused(t *testing.T) {
	forBoth(t, func(t *testing.T, tr transport) {
		links := loopbackLinks(t)
		links[0].tamper = func(message []byte) []byte {
			address, _ := wire.ParseAddress(message)
			address.GID = netip.MustParseAddr("ff02::1").As16()
			return address.Append(nil)
		}
		_, errs := handshake(t, openOn(t, tr, "rxe0"), openOn(t, tr, "rxe1"), links)
		assert.ErrorIs(t, errs[0], hwio.ErrProtocol)
		assert.Error(t, errs[1])
	})
}

func TestLifeline(t *testing.T) {
	var lifelines [2]io.ReadCloser
	both := func(ctx context.Context, links [2]*link) {
		var group sync.WaitGroup
		for side, l := range links {
			group.Go(func() {
				defer l.socket.Close()
				lifeline, err := makeLifeline(ctx, l, options().Logger)
				assert.NoError(t, err)
				lifelines[side] = lifeline
			})
		}
		group.Wait()
	}

	for _, links := range [][2]*link{loopbackLinks(t), newLinks(t, "unix", filepath.Join(t.TempDir(), "s"))} {
		both(t.Context(), links)
		require.NotContains(t, lifelines, nil)
		require.NoError(t, lifelines[0].Close())
		_, err := lifelines[1].Read(make([]byte, 1))
		assert.ErrorIs(t, err, io.EOF)
		require.NoError(t, lifelines[1].Close())
	}

	// Without the offered port, both sides go on without.
	links := loopbackLinks(t)
	links[0].tamper = func([]byte) []byte { return nil }
	both(t.Context(), links)
	assert.Equal(t, [2]io.ReadCloser{}, lifelines)
}
