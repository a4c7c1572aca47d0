package tagwire_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/rig"
)

func TestEverySchemeCarriesEverySize(t *testing.T) {
	schemes := []tagwire.Scheme{
		tagwire.SchemeAuto, tagwire.SchemeGet, tagwire.SchemePut,
		tagwire.SchemeStaged, tagwire.SchemePipeline, tagwire.SchemeFragments,
	}
	rig.Each(t, func(t *testing.T, s rig.Setup) {
		for _, scheme := range schemes {
			t.Run(scheme.String(), func(t *testing.T) {
				a, b := s.Pair(t, tagwire.WithScheme(scheme), tagwire.WithLanes(2))
				ctx := rig.Context(t)
				for _, size := range []int{0, 1, 8, 5000, 64 << 10, 64<<10 + 1, 1 << 20, 5<<20 + 3} {
					for _, receiveFirst := range []bool{true, false} {
						data, buf := rig.Pattern(uint64(size), size), make([]byte, size)
						var recv tagwire.Future[tagwire.Info]
						if receiveFirst {
							recv = b.RecvAsync(ctx, tagwire.Exact(7), buf)
						}
						send := a.SendAsync(ctx, 7, data)
						if !receiveFirst {
							_, err := b.Probe(ctx, tagwire.Exact(7))
							require.NoError(t, err)
							recv = b.RecvAsync(ctx, tagwire.Exact(7), buf)
						}
						require.NoError(t, tagwire.WaitAll(send, recv), "size %d", size)
						info, _ := recv.Wait()
						require.Equal(t, tagwire.Info{Tag: 7, Len: size, From: b}, info)
						rig.SameBytes(t, data, buf)
					}
				}
				require.NoError(t, a.Close())
				<-b.Done()
				require.ErrorIs(t, b.Err(), tagwire.ErrPeerClosed)
			})
		}
	})
}

func TestAFloodArrivesInOrder(t *testing.T) {
	const count = 30_000
	sizeOf := func(i int) int {
		if i%1000 == 999 {
			return 300 << 10
		}
		return i % 100
	}
	rig.Each(t, func(t *testing.T, s rig.Setup) {
		for name, receive := range map[string]func(*tagwire.Endpoint, func(tagwire.Message)) error{
			"Inbox": func(ep *tagwire.Endpoint, each func(tagwire.Message)) error {
				in := ep.Inbox(rig.Context(t), tagwire.Any())
				for m := range in.C {
					each(m)
				}
				return in.Err()
			},
			"Messages": func(ep *tagwire.Endpoint, each func(tagwire.Message)) error {
				for m, err := range ep.Messages(rig.Context(t), tagwire.Any()) {
					if err != nil {
						return err
					}
					each(m)
				}
				return nil
			},
		} {
			t.Run(name, func(t *testing.T) {
				a, b := s.Pair(t)
				ctx, data := rig.Context(t), rig.Pattern(1, 300<<10)
				sends := make([]tagwire.Future[tagwire.Info], count)
				for i := range sends {
					sends[i] = a.SendAsync(ctx, uint64(i), data[:sizeOf(i)])
				}
				a.CloseSend()

				next := 0
				require.NoError(t, receive(b, func(m tagwire.Message) {
					require.Equal(t, uint64(next), m.Tag)
					rig.SameBytes(t, data[:sizeOf(next)], m.Data)
					m.Release()
					next++
				}))
				require.Equal(t, count, next)
				require.NoError(t, tagwire.WaitAll(sends...))
			})
		}
	})
}
