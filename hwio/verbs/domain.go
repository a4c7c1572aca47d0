//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
)

// domain is a protection domain and the regions in it. A port has one, in which
// nothing grants remote access, and each rc connection has one for its windows.
// It is safe from any goroutine.
type domain struct {
	pd      ibv.PD
	regions sync.Map // the open ones, as *region keys

	life struct {
		sync.RWMutex // held for reading while registering
		closed       bool
	}
}

func newDomain(device *ibv.Context) (*domain, error) {
	pd, err := device.NewPD()
	if err != nil {
		return nil, err
	}
	return &domain{pd: pd}, nil
}

func (*domain) Requires() hwio.MemoryFlags { return hwio.Registrable }

func (d *domain) Register(m hwio.Memory) (hwio.Registration, error) {
	r, err := d.register(m, ibv.Address(m.Bytes), ibv.LocalWrite)
	if errors.Is(err, unix.EFAULT) {
		r, err = d.register(m, ibv.Address(m.Bytes), 0) // read-only memory can still be sent
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// register pins m, which work requests will name by address.
func (d *domain) register(m hwio.Memory, address uint64, access ibv.Access) (r *region, err error) {
	if !m.Flags.Has(hwio.Registrable) {
		return nil, fmt.Errorf("%w: the memory is not registrable", hwio.ErrUnsupported)
	}
	d.life.RLock()
	defer d.life.RUnlock()
	if d.life.closed {
		return nil, hwio.ErrClosed
	}
	r = &region{domain: d, start: ibv.Address(m.Bytes), size: uint64(len(m.Bytes)), access: access}
	if r.size > 0 {
		if r.mr, err = d.pd.Register(m.Bytes, address, access); err != nil {
			return nil, explainLimit(fmt.Errorf("cannot register %d bytes: %w", r.size, err))
		}
		d.regions.Store(r, nil)
	}
	return r, nil
}

// revoke closes the regions that are open, and refuses new ones. Their Close stays
// harmless.
func (d *domain) revoke() (err error) {
	d.life.Lock()
	defer d.life.Unlock()
	d.life.closed = true
	for r := range d.regions.Range {
		err = errors.Join(err, r.(*region).Close())
	}
	return err
}

// close may be called once.
func (d *domain) close() error { return errors.Join(d.revoke(), d.pd.Close()) }

// region is registered memory.
type region struct {
	domain      *domain
	mr          *ibv.MR // nil if size is 0, which a device would refuse
	start, size uint64
	access      ibv.Access
	once        sync.Once
}

// Close returns only once the region is revoked, whoever revokes it.
func (r *region) Close() (err error) {
	r.once.Do(func() {
		if r.mr != nil {
			err = r.mr.Close()
			r.domain.regions.Delete(r)
		}
	})
	return err
}

func (r *region) covers(b []byte) bool {
	offset := ibv.Address(b) - r.start
	return offset <= r.size && uint64(len(b)) <= r.size-offset
}

// explainLimit names the usual cause when the kernel refuses to pin memory.
func explainLimit(err error) error {
	var limit unix.Rlimit
	if !errors.Is(err, unix.ENOMEM) && !errors.Is(err, unix.EPERM) ||
		unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return err
	}
	return fmt.Errorf("%w: the locked-memory limit (RLIMIT_MEMLOCK, ulimit -l) is %d KiB", err, limit.Cur>>10)
}
