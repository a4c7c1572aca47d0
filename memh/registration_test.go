package memh

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/testmem"
)

var errLockLimit = errors.New("locked-memory limit")

// countingDomain records the size of each registration, up to a limit.
type countingDomain struct {
	limit int
	sizes []int
	open  int
}

func (d *countingDomain) Requires() hwio.MemoryFlags { return hwio.Registrable }

func (d *countingDomain) Register(m hwio.Memory) (hwio.Registration, error) {
	if d.sizes = append(d.sizes, len(m.Bytes)); len(m.Bytes) > d.limit {
		return nil, errLockLimit
	}
	d.open++
	return d, nil
}

func (d *countingDomain) Close() error { d.open--; return nil }

// useOnce registers h, and ends both the registration and the hold.
func useOnce(t *testing.T, h BufferRef, d hwio.Domain) {
	t.Helper()
	registration, err := h.Register(d)
	require.NoError(t, err)
	assert.Same(t, d, Native(registration))
	require.NoError(t, registration.Close())
	h.Release()
}

func TestRegionIsRegisteredOnce(t *testing.T) {
	d := &countingDomain{limit: 100}
	table := newTable(t, d)
	r := register(t, table, make([]byte, 100), hwio.Local)
	useOnce(t, table.Hold(r.Bytes()[:10]), d)
	useOnce(t, table.Hold(r.Bytes()[50:]), d)
	assert.Equal(t, []int{100}, d.sizes)

	h := table.Hold(r.Bytes())
	twice, err := h.Register(d)
	require.NoError(t, err)
	late, err := h.Register(d)
	require.NoError(t, err)
	require.NoError(t, errors.Join(twice.Close(), twice.Close()))
	h.Release()
	require.NoError(t, r.Close())
	assert.Equal(t, 1, d.open, "the last reference closes it")
	require.NoError(t, late.Close())
	assert.Zero(t, d.open)
}

func TestPlainSliceIsNeverCached(t *testing.T) {
	d := &countingDomain{limit: 100}
	table, buf := newTable(t, d), make([]byte, 10)
	useOnce(t, table.Hold(buf), d)
	useOnce(t, table.Hold(buf), d)
	assert.Equal(t, []int{10, 10}, d.sizes)
	assert.Zero(t, d.open)
}

func TestRegionOverTheLimitIsRegisteredInParts(t *testing.T) {
	d := &countingDomain{limit: 50}
	table := newTable(t, d)
	r := alloc(t, table, 100, hwio.Local)
	useOnce(t, table.Hold(r.Bytes()[:10]), d)
	useOnce(t, table.Hold(r.Bytes()[:20]), d)
	assert.Equal(t, []int{100, 10, 20}, d.sizes)
	assert.Zero(t, d.open)

	h := table.Hold(r.Bytes())
	defer h.Release()
	_, err := h.Register(d)
	assert.ErrorIs(t, err, errLockLimit)
}

func TestUnregistrableMemoryNeverReachesTheDomain(t *testing.T) {
	d, buffer := &countingDomain{limit: 100}, testmem.NewDevice(t).Alloc(t, 10, 0)
	table := newTable(t, d)
	h, err := table.HoldRegion(register(t, table, buffer.Bytes(), hwio.ReadWrite), 0, 10)
	require.NoError(t, err)
	defer h.Release()
	_, err = h.Register(d)
	assert.ErrorIs(t, err, hwio.ErrUnsupported)
	assert.Empty(t, d.sizes)
}

// successor is the domain of a device that was reset.
type successor struct {
	countingDomain
	of hwio.Domain
}

func (s *successor) Replaces() hwio.Domain { return s.of }

func TestReplacedDomainRegistersARegionOnceMore(t *testing.T) {
	old := &countingDomain{limit: 100}
	table, next := newTable(t, old), &successor{countingDomain{limit: 100}, old}
	r := alloc(t, table, 100, hwio.Local)
	useOnce(t, table.Hold(r.Bytes()), old)
	for _, fresh := range []bool{true, false} {
		h := table.Hold(r.Bytes())
		registration, err := h.Register(next)
		require.NoError(t, err)
		assert.Equal(t, fresh, Fresh(registration))
		require.NoError(t, registration.Close())
		h.Release()
	}
	assert.Equal(t, []int{100}, next.sizes)
	assert.Zero(t, old.open)
}

// exportable is an allocation with a dma-buf, which no test domain looks at.
type exportable struct {
	hwio.Allocation
	hwio.DMABufExporter
}

// importing counts what it registers as a dma-buf apart from the rest.
type importing struct{ countingDomain, dmaBuf countingDomain }

func (d *importing) Requires() hwio.MemoryFlags { return hwio.Registrable }

func (d *importing) Register(m hwio.Memory) (hwio.Registration, error) {
	return d.countingDomain.Register(m)
}

func (d *importing) RegisterDMABuf(m hwio.Memory, _ hwio.DMABufExporter) (hwio.Registration, error) {
	return d.dmaBuf.Register(m)
}

func TestDeviceMemoryGoesByDMABufAndARefusalIsRemembered(t *testing.T) {
	for name, c := range map[string]struct {
		dmaBuf, byAddress int // limits
		want              [2][]int
	}{
		"as a dma-buf": {100, 100, [2][]int{{100}, nil}},
		"by address":   {0, 100, [2][]int{{100}, {100}}},
		"refused":      {0, 0, [2][]int{{100, 10}, {100, 10}}},
	} {
		t.Run(name, func(t *testing.T) {
			d := &importing{countingDomain{limit: c.byAddress}, countingDomain{limit: c.dmaBuf}}
			table := newTable(t, d)
			r := register(t, table, testmem.NewDevice(t).Alloc(t, 100, hwio.Registrable).Bytes(), hwio.Local)
			r.scope.block.plugin = exportable{Allocation: r.scope.block.plugin}
			for range 3 {
				h := table.Hold(r.Bytes()[:10])
				if registration, err := h.Register(d); assert.Equal(t, c.byAddress == 0, err != nil) && err == nil {
					require.NoError(t, registration.Close())
				}
				h.Release()
			}
			assert.Equal(t, c.want, [2][]int{d.dmaBuf.sizes, d.countingDomain.sizes})
			h := table.Hold(r.Bytes())
			defer h.Release()
			assert.Equal(t, c.byAddress > 0, h.Flags.Has(hwio.Registrable))
		})
	}
}

// flaky is an allocation with a dma-buf, and a domain that pins it in no other way.
type flaky struct {
	hwio.Allocation
	exportErr, importErr error
	attempts             int
}

func (f *flaky) ExportDMABuf([]byte) (fd, offset int, err error) { return 0, 0, f.exportErr }
func (f *flaky) Requires() hwio.MemoryFlags                      { return hwio.Registrable }
func (f *flaky) Register(hwio.Memory) (hwio.Registration, error) { return nil, syscall.EFAULT }
func (f *flaky) Close() error                                    { return nil }

func (f *flaky) RegisterDMABuf(m hwio.Memory, e hwio.DMABufExporter) (hwio.Registration, error) {
	f.attempts++
	_, _, err := e.ExportDMABuf(m.Bytes)
	if err = errors.Join(err, f.importErr); err != nil {
		return nil, fmt.Errorf("cannot register: %w", err)
	}
	return f, nil
}

// newFlakyRegion returns a region of f's, and a function that reports whether f pins it.
func newFlakyRegion(t *testing.T, f *flaky) (r *Region, pins func() bool) {
	table := newTable(t, f)
	r = register(t, table, testmem.NewDevice(t).Alloc(t, 100, hwio.Registrable).Bytes(), hwio.Local)
	f.Allocation, r.scope.block.plugin = r.scope.block.plugin, f
	return r, func() bool {
		h := table.Hold(r.Bytes())
		defer h.Release()
		registration, err := h.Register(f)
		return err == nil && assert.NoError(t, registration.Close())
	}
}

func TestOnlyARefusalThatMayPassIsForgotten(t *testing.T) {
	for name, c := range map[string]struct {
		flaky
		passes bool
	}{
		"EMFILE":             {flaky{importErr: syscall.EMFILE}, true},
		"ENFILE":             {flaky{importErr: syscall.ENFILE}, true},
		"ENOMEM":             {flaky{importErr: syscall.ENOMEM}, true},
		"EAGAIN":             {flaky{importErr: syscall.EAGAIN}, true},
		"an export fails":    {flaky{exportErr: errors.New("CUDA_ERROR_OUT_OF_MEMORY")}, true},
		"there is no export": {flaky{exportErr: hwio.ErrUnsupported}, false},
		"EINVAL":             {flaky{importErr: syscall.EINVAL}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, pins := newFlakyRegion(t, &c.flaky)
				require.False(t, pins())
				require.False(t, r.Flags().Has(hwio.Registrable), "so transfers are staged")

				c.exportErr, c.importErr = nil, nil
				time.Sleep(time.Hour)
				assert.Equal(t, c.passes, r.Flags().Has(hwio.Registrable))
				assert.Equal(t, c.passes, pins())
			})
		})
	}
}

func TestALastingShortageIsTriedEverLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &flaky{exportErr: syscall.EMFILE}
		_, pins := newFlakyRegion(t, f)
		attemptsIn := func(d time.Duration) int {
			f.attempts = 0
			for start := time.Now(); time.Since(start) < d; time.Sleep(50 * time.Millisecond) {
				synctest.Wait()
				require.False(t, pins())
			}
			return f.attempts
		}
		assert.Equal(t, 4, attemptsIn(time.Second), "at 0, 100, 300 and 700 ms")
		attemptsIn(2 * time.Minute)
		assert.Equal(t, 5, attemptsIn(5*time.Minute))
	})
}
