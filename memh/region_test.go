package memh

import (
	"bytes"
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/testmem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newTable(tb testing.TB, domains ...hwio.Domain) *Table {
	table := NewTable(domains)
	tb.Cleanup(func() { assert.NoError(tb, table.Close()) })
	return table
}

func alloc(tb testing.TB, table *Table, n int, access hwio.Access) *Region {
	tb.Helper()
	r, err := table.Alloc(n, access)
	require.NoError(tb, err)
	return r
}

func register(tb testing.TB, table *Table, buf []byte, access hwio.Access) *Region {
	tb.Helper()
	r, err := table.Register(buf, access)
	require.NoError(tb, err)
	return r
}

func grant(tb testing.TB, r *Region, offset, n int, access hwio.Access) *Grant {
	tb.Helper()
	g, err := r.Grant(offset, n, access)
	require.NoError(tb, err)
	return g
}

// try resolves an access and releases it.
func try(table *Table, k Key, offset, n int, need hwio.Access) error {
	h, err := table.Resolve(k.ID(), offset, n, need)
	h.Release()
	return err
}

func TestAlloc(t *testing.T) {
	table := newTable(t)
	for _, n := range []int{0, 1, 4097, 3 << 20} {
		r := alloc(t, table, n, hwio.ReadWrite)
		assert.True(t, bytes.Equal(make([]byte, n), r.Bytes()))
		assert.Equal(t, n, cap(r.Bytes()))
		assert.Equal(t, n, r.Key().Len())
		assert.Equal(t, hwio.Host, r.Kind())
		assert.Equal(t, hwio.Registrable, r.Flags())
		if n > 0 {
			assert.Zero(t, spanOf(r.Bytes()).start%4096)
		}
		require.NoError(t, r.Close())
		require.NoError(t, r.Close())
		assert.Nil(t, r.Bytes())
	}
	assert.Nil(t, table.byAddress.Load())
	assert.Empty(t, table.byKey)
}

func TestBadInput(t *testing.T) {
	table := newTable(t)
	r := alloc(t, table, 10, hwio.Local)
	_, err := table.Alloc(-1, hwio.Local)
	assert.ErrorContains(t, err, "negative")
	_, err = table.Alloc(math.MaxInt, hwio.Local)
	assert.ErrorIs(t, err, hwio.ErrTooLarge)
	_, err = table.Alloc(1, 3)
	assert.ErrorContains(t, err, "unknown access 3")
	_, err = table.Register(nil, 3)
	assert.ErrorContains(t, err, "unknown access 3")
	_, err = r.Grant(0, 1, 3)
	assert.ErrorContains(t, err, "unknown access 3")
	_, err = r.Grant(5, 6, hwio.ReadOnly)
	assert.ErrorContains(t, err, "out of bounds")
	_, err = table.HoldRegion(nil, 0, 0)
	assert.ErrorContains(t, err, "no region")
	_, err = table.HoldRegion(r, 11, 0)
	assert.ErrorContains(t, err, "out of bounds")
}

func TestResolveChecksRightsAndBounds(t *testing.T) {
	table := newTable(t)
	for _, granted := range []hwio.Access{hwio.Local, hwio.ReadOnly, hwio.ReadWrite} {
		k := register(t, table, make([]byte, 8), granted).Key()
		for _, need := range []hwio.Access{hwio.Local, hwio.ReadOnly, hwio.ReadWrite} {
			if err := try(table, k, 0, 8, need); granted != hwio.Local && need <= granted {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, hwio.ErrAccess)
			}
		}
	}
	k := alloc(t, table, 8, hwio.ReadWrite).Key()
	assert.NoError(t, try(table, k, 8, 0, hwio.ReadOnly))
	for _, r := range [][2]int{{0, 9}, {8, 1}, {9, 0}, {-1, 1}, {1, -1}, {math.MaxInt, math.MaxInt}, {2, math.MinInt}} {
		assert.ErrorIs(t, try(table, k, r[0], r[1], hwio.ReadOnly), hwio.ErrAccess, "%v", r)
	}
	assert.ErrorIs(t, try(table, Key{}, 0, 0, hwio.ReadOnly), hwio.ErrAccess)
	assert.ErrorIs(t, try(newTable(t), k, 0, 1, hwio.ReadOnly), hwio.ErrAccess)
}

func TestGrantReachesOnlyItsRange(t *testing.T) {
	table := newTable(t)
	r := alloc(t, table, 8, hwio.Local)
	g, other := grant(t, r, 2, 3, hwio.ReadWrite), grant(t, r, 0, 8, hwio.ReadOnly)
	assert.False(t, other.Key().Mappable())

	h, err := table.Resolve(g.Key().ID(), 1, 2, hwio.ReadWrite)
	require.NoError(t, err)
	assert.Nil(t, h.Segment, "its segment would expose the rest of the region")
	require.NoError(t, h.CopyIn(0, []byte{1, 2}))
	h.Release()
	assert.Equal(t, []byte{0, 0, 0, 1, 2, 0, 0, 0}, r.Bytes())
	assert.ErrorIs(t, try(table, g.Key(), 1, 3, hwio.ReadOnly), hwio.ErrAccess)

	g.Revoke()
	g.Revoke()
	assert.ErrorIs(t, try(table, g.Key(), 0, 1, hwio.ReadOnly), hwio.ErrAccess)
	assert.NoError(t, try(table, other.Key(), 0, 8, hwio.ReadOnly))

	require.NoError(t, r.Close())
	assert.ErrorIs(t, try(table, other.Key(), 0, 8, hwio.ReadOnly), hwio.ErrAccess)
	_, err = r.Grant(0, 1, hwio.ReadOnly)
	assert.ErrorIs(t, err, hwio.ErrClosed)
}

func TestEndingWaitsForHolds(t *testing.T) {
	for name, end := range map[string]func(*Table, *Region, *Grant) error{
		"revoke": func(_ *Table, _ *Region, g *Grant) error { g.Revoke(); return nil },
		"region": func(_ *Table, r *Region, _ *Grant) error { return r.Close() },
		"table":  func(table *Table, _ *Region, _ *Grant) error { return table.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table := newTable(t)
				r := alloc(t, table, 8, hwio.ReadWrite)
				g := grant(t, r, 0, 8, hwio.ReadWrite)
				h, err := table.Resolve(g.Key().ID(), 0, 8, hwio.ReadWrite)
				require.NoError(t, err)

				ended := make(chan error, 1)
				go func() { ended <- end(table, r, g) }()
				synctest.Wait()
				assert.Empty(t, ended)
				assert.ErrorIs(t, try(table, g.Key(), 0, 1, hwio.ReadOnly), hwio.ErrAccess)
				h.Bytes[7] = 1
				h.Release()
				h.Release()
				assert.NoError(t, <-ended)
			})
		})
	}
}

func TestAClosingRegionKeepsItsHoldsAndRefusesMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := newTable(t)
		r := alloc(t, table, 8, hwio.ReadWrite)
		first := table.Hold(r.Bytes()[:4])
		closed := make(chan error, 1)
		go func() { closed <- r.Close() }()
		synctest.Wait()

		_, err := table.HoldRegion(r, 0, 1)
		assert.ErrorIs(t, err, hwio.ErrClosed)
		late := table.Hold(first.Bytes)
		assert.True(t, late.Closed())
		assert.False(t, table.HoldHost(new(HostRef), first.Bytes))
		synctest.Wait()
		assert.Empty(t, closed)
		first.Bytes[0] = 1
		first.Release()
		assert.NoError(t, <-closed)
	})
}

func TestCloseWaitsForAnotherTablesHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		owner, user := newTable(t), newTable(t)
		regions := []*Region{alloc(t, owner, 8, hwio.Local), alloc(t, owner, 8, hwio.Local)}
		var holds BufferRefSet
		closed := make(chan error, len(regions))
		for _, r := range regions {
			holds.Add(user, r.Bytes()[4:])
			go func() { closed <- r.Close() }()
		}
		synctest.Wait()
		assert.Empty(t, closed)
		holds.Release()
		for range regions {
			assert.NoError(t, <-closed)
		}
	})
}

func TestShutdownLeavesWhatAnotherTableHoldsToEndLater(t *testing.T) {
	for _, name := range []string{"whole", "part"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := &countingDomain{limit: 8}
				owner, user := newTable(t, d), newTable(t)
				r := alloc(t, owner, 8, hwio.Local)
				useOnce(t, owner.Hold(r.Bytes()), d)
				own := owner.Hold(r.Bytes())
				if name == "part" {
					r = register(t, owner, r.Bytes()[4:], hwio.Local)
				}
				foreign, err := user.HoldRegion(r, 0, 1)
				require.NoError(t, err)

				ctx, cancel := context.WithCancel(t.Context())
				cancel()
				result := make(chan error, 1)
				go func() { result <- owner.Shutdown(ctx) }()
				synctest.Wait()
				assert.Empty(t, result, "its own holds are awaited")
				own.Release()
				assert.ErrorIs(t, <-result, context.Canceled)
				assert.Zero(t, d.open)

				foreign.Bytes[0] = 1
				foreign.Release()
				synctest.Wait()
				assert.Empty(t, owner.byKey)
			})
		})
	}
}

// Such a slice would otherwise pass for host memory.
func TestASliceOfAClosingDeviceRegionIsStillHeld(t *testing.T) {
	buf := testmem.NewDevice(t).Alloc(t, 8, 0).Bytes()
	for name, delayClose := range map[string]func(t *testing.T, owner *Table, r *Region) BufferRef{
		"by its own table": func(_ *testing.T, owner *Table, _ *Region) BufferRef { return owner.Hold(buf) },
		"only by another": func(t *testing.T, _ *Table, r *Region) BufferRef {
			h, err := newTable(t).HoldRegion(r, 0, 1)
			require.NoError(t, err)
			return h
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				owner := newTable(t)
				r := register(t, owner, buf, hwio.Local)
				first := delayClose(t, owner, r)
				closed := make(chan error, 1)
				go func() { closed <- r.Close() }()
				synctest.Wait()

				assert.False(t, owner.HoldHost(new(HostRef), buf), "the CPU cannot address it")
				late := owner.Hold(buf)
				assert.Equal(t, testmem.Kind, late.Kind)
				first.Release()
				synctest.Wait()
				assert.Empty(t, closed)
				late.Release()
				assert.NoError(t, <-closed)
			})
		})
	}
}

func TestPartOfAnAllocationEndsWithIt(t *testing.T) {
	table := newTable(t)
	outer := alloc(t, table, 100, hwio.Local)
	inner := register(t, table, outer.Bytes()[10:20], hwio.ReadWrite)
	g := grant(t, inner, 0, 5, hwio.ReadOnly)
	assert.False(t, inner.Key().Mappable())
	require.NoError(t, try(table, inner.Key(), 0, 10, hwio.ReadWrite))

	require.NoError(t, outer.Close())
	assert.Nil(t, inner.Bytes())
	assert.ErrorIs(t, try(table, inner.Key(), 0, 1, hwio.ReadOnly), hwio.ErrAccess)
	assert.ErrorIs(t, try(table, g.Key(), 0, 1, hwio.ReadOnly), hwio.ErrAccess)
}

// Touching unmapped memory would end the test with a fault.
func TestAccessRacingClose(t *testing.T) {
	for range 50 {
		table := newTable(t)
		r := alloc(t, table, 4096, hwio.ReadWrite)
		var started, done sync.WaitGroup
		for i, k := range []Key{r.Key(), grant(t, r, 0, 4096, hwio.ReadWrite).Key()} {
			started.Add(1)
			done.Go(func() {
				started.Done()
				for range 1000 {
					h, err := table.Resolve(k.ID(), i, 1, hwio.ReadWrite)
					if err != nil {
						assert.ErrorIs(t, err, hwio.ErrAccess)
						return
					}
					h.Bytes[0]++
					h.Release()
					if g, err := r.Grant(0, 1, hwio.ReadOnly); err == nil {
						g.Revoke()
					}
				}
			})
		}
		started.Wait()
		done.Go(func() { assert.NoError(t, r.Close()) })
		require.NoError(t, table.Close())
		done.Wait()
		assert.Empty(t, table.byKey)
	}
}

func TestClosedTableRefusesRegions(t *testing.T) {
	table := newTable(t)
	require.NoError(t, table.Close())
	_, err := table.Alloc(1, hwio.Local)
	assert.ErrorIs(t, err, hwio.ErrClosed)
	_, err = table.Register(make([]byte, 1), hwio.Local)
	assert.ErrorIs(t, err, hwio.ErrClosed)
}

func TestDeviceMemoryIsCopiedByItsPlugin(t *testing.T) {
	device, table := testmem.NewDevice(t), newTable(t)
	for _, flags := range []hwio.MemoryFlags{0, hwio.Registrable} {
		buffer := device.Alloc(t, 10, flags)
		buffer.Fill([]byte("0123456789"))
		r := register(t, table, buffer.Bytes()[1:], hwio.ReadWrite)
		assert.Equal(t, testmem.Kind, r.Kind())
		assert.Equal(t, flags, r.Flags())

		h := table.Hold(buffer.Bytes()[2:8])
		assert.Equal(t, testmem.Kind, h.Kind)
		got := make([]byte, 3)
		require.NoError(t, h.CopyOut(got, 1))
		assert.Equal(t, "345", string(got))
		require.NoError(t, h.CopyIn(4, []byte("ab")))
		assert.Equal(t, "012345ab89", string(buffer.Read()))
		assert.ErrorContains(t, h.CopyIn(5, []byte("ab")), "out of bounds")
		assert.ErrorContains(t, h.CopyOut(got, 4), "out of bounds")

		broken := errors.New("device fell off the bus")
		buffer.FailAfter(1, broken)
		assert.NoError(t, h.CopyOut(got, 0))
		assert.ErrorIs(t, h.CopyOut(got, 0), broken)
		assert.ErrorIs(t, h.CopyIn(0, got), broken)
		assert.Equal(t, 3, buffer.Copies())
		h.Release()
	}
}

type brokenDetector struct{}

func (brokenDetector) Name() string                           { return "broken" }
func (brokenDetector) Detect([]byte) (hwio.Allocation, error) { return nil, errors.New("no luck") }

func TestDetectorErrorFailsRegister(t *testing.T) {
	remove, err := hwio.RegisterDetector(brokenDetector{})
	require.NoError(t, err)
	defer remove()
	_, err = newTable(t).Register(make([]byte, 1), hwio.Local)
	assert.ErrorContains(t, err, "detector broken: no luck")
}

func TestEditedKeyGainsNothing(t *testing.T) {
	table := newTable(t)
	k := register(t, table, make([]byte, 8), hwio.ReadOnly).Key()
	k.length, k.access = 100, hwio.ReadWrite
	assert.ErrorIs(t, try(table, k, 0, 8, hwio.ReadWrite), hwio.ErrAccess)
	assert.ErrorIs(t, try(table, k, 0, 9, hwio.ReadOnly), hwio.ErrAccess)
}

// slowDomain calls closing as a registration closes.
type slowDomain struct{ closing func() }

func (*slowDomain) Requires() hwio.MemoryFlags                        { return hwio.Registrable }
func (d *slowDomain) Register(hwio.Memory) (hwio.Registration, error) { return d, nil }
func (d *slowDomain) Close() error                                    { d.closing(); return nil }

func TestARegionIsNotFreedWhileShutdownDeregistersIt(t *testing.T) {
	d := new(slowDomain)
	owner, user := newTable(t, d), newTable(t)
	r := alloc(t, owner, 8, hwio.Local)
	useOnce(t, owner.Hold(r.Bytes()), d)
	foreign := user.Hold(r.Bytes())
	closed := make(chan error, 1)
	d.closing = func() {
		foreign.Release()
		go func() { closed <- r.Close() }()
		time.Sleep(20 * time.Millisecond) // a wait for a mutex would hang synctest
		assert.Empty(t, closed, "it was freed while the device had it")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, owner.Shutdown(ctx), context.Canceled)
	require.NoError(t, <-closed)
}
