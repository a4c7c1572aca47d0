package tags

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/rig"
	"github.com/tagwire/tagwire/internal/rig/tap"
	"github.com/tagwire/tagwire/internal/wire"
)

// fault is where the dialler's transport panics.
type fault struct {
	action tap.Action
	kind   uint8
	lane   int
}

// victim is a worker with a peer on a transport that can panic, and a healthy one.
type victim struct {
	*link    // from the victim, on the faulty transport
	healthy  [2]*tagwire.Endpoint
	panicked atomic.Bool
}

func newVictim(t *testing.T, s rig.Setup, f fault) *victim {
	wire := tap.New(t, tap.Options{Inner: s.Transport})
	w := s.Worker(t, tagwire.WithTransports(wire.Name(), "tcp"), tagwire.WithLanes(2))
	peer := []tagwire.Option{tagwire.WithTransports(wire.Name())}
	if f.action == tap.Borrow {
		peer = append(peer, tagwire.WithScheme(tagwire.SchemeGet), tagwire.WithRendezvousThreshold(64<<10))
	}
	v := &victim{link: &link{t: t, ctx: rig.Context(t), worker: s.Worker(t, peer...)}}
	v.to, v.from = rig.Connect(t, w, v.worker)
	v.healthy[0], v.healthy[1] = rig.Connect(t, w, rig.Setup{Transport: "tcp"}.Worker(t))
	wire.SetHook(func(e tap.Event) error {
		if e.Dialler && (fault{e.Action, e.Header.Kind, e.Lane}) == f && !v.panicked.Swap(true) {
			panic("the transport has a bug")
		}
		return nil
	})
	return v
}

func TestAPanicInALaneFailsItsFuturesAndHarmsNoOtherPeer(t *testing.T) {
	const size = 4 << 20
	each(t, func(t *testing.T, s rig.Setup) {
		faults := []fault{{tap.Post, wire.KindEager, 0}, {tap.Post, wire.KindRTS, 0}, {tap.Arrive, wire.KindEager, 0}}
		switch s.Transport {
		case "shm":
			faults = append(faults, fault{action: tap.Borrow})
		case "tcp":
			faults = append(faults, fault{tap.Post, wire.KindData, 1}, fault{tap.Arrive, wire.KindData, 0}, fault{tap.Arrive, wire.KindData, 1})
		}
		for _, f := range faults {
			t.Run(fmt.Sprint(f), func(t *testing.T) {
				v := newVictim(t, s, f)
				posted := v.to.RecvAsync(v.ctx, tagwire.Exact(9), nil)
				waiting := v.from.RecvAsync(v.ctx, tagwire.Exact(9), nil)
				bystander := v.healthy[0].RecvAsync(v.ctx, tagwire.Exact(9), nil)
				var others []future // which may finish before the panic
				for _, ends := range [][2]*tagwire.Endpoint{{v.to, v.from}, {v.from, v.to}} {
					others = append(others,
						ends[0].SendAsync(v.ctx, 1, nil), ends[0].SendAsync(v.ctx, 2, body(2, size)),
						ends[1].RecvAsync(v.ctx, tagwire.Exact(2), make([]byte, size)))
				}

				_, err := posted.Wait()
				require.ErrorIs(t, err, tagwire.ErrPeerLost)
				require.ErrorContains(t, err, "the transport has a bug")
				require.ErrorIs(t, tagwire.WaitAll(waiting), tagwire.ErrPeerLost)
				for _, other := range others {
					if _, err := other.Wait(); err != nil {
						require.ErrorIs(t, err, tagwire.ErrPeerLost)
					}
				}
				require.ErrorIs(t, v.to.Send(v.ctx, 1, nil), tagwire.ErrPeerLost, "there is no silent restart")

				exchange(t, v.healthy[0], v.healthy[1])
				v.succeed(v.healthy[1].SendAsync(v.ctx, 9, nil), bystander)
			})
		}
	})
}

func TestAPanicWhileALaneClosesDoesNotHoldUpTheClose(t *testing.T) {
	each(t, func(t *testing.T, s rig.Setup) {
		v := newVictim(t, s, fault{action: tap.Close})
		require.NoError(t, v.to.Close())
		require.True(t, v.panicked.Load())
		exchange(t, v.healthy[0], v.healthy[1])
	})
}
