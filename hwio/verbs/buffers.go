//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
)

// buffer is registered memory outside the Go heap.
type buffer struct {
	bytes []byte
	mr    *ibv.MR
}

func newBuffer(pd ibv.PD, size int) (b buffer, err error) {
	b.bytes, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return buffer{}, os.NewSyscallError("mmap", err)
	}
	if b.mr, err = pd.Register(b.bytes, ibv.Address(b.bytes), ibv.LocalWrite); err != nil {
		return buffer{}, errors.Join(err, unix.Munmap(b.bytes))
	}
	return b, nil
}

// part returns the ith of the parts of that size.
func (b buffer) part(i, size int) []byte { return b.bytes[i*size : (i+1)*size] }

func (b *buffer) close() error {
	if b.mr == nil {
		return nil
	}
	err := errors.Join(b.mr.Close(), unix.Munmap(b.bytes))
	*b = buffer{}
	return err
}

// slabSlots is how many slots a sendPool grows by.
const slabSlots = 64

// slot is the space for one outgoing packet.
type slot struct {
	bytes []byte
	slab  *slab
}

type slab struct {
	buffer
	taken int
}

// sendPool lends slots to a port's send queues. It grows on demand, so that the
// slots held for a stopped peer are not missed by the others.
type sendPool struct {
	pd    ibv.PD
	slabs []*slab
	free  []*slot
	spare int   // the fewest that were free since the last trim
	err   error // why it could not grow; it tries again after the next trim
}

// has reports whether n slots can be taken.
func (p *sendPool) has(n int) bool {
	for len(p.free) < n && p.err == nil {
		s := new(slab)
		if s.buffer, p.err = newBuffer(p.pd, slabSlots*wire.MaxPacket); p.err == nil {
			p.slabs, p.spare = append(p.slabs, s), 0
			for i := range slabSlots {
				p.free = append(p.free, &slot{bytes: s.part(i, wire.MaxPacket), slab: s})
			}
		}
	}
	return len(p.free) >= n
}

func (p *sendPool) take() *slot {
	last := len(p.free) - 1
	s := p.free[last]
	p.free, p.spare = p.free[:last], min(p.spare, last)
	s.slab.taken++
	return s
}

func (p *sendPool) give(s *slot) {
	s.slab.taken--
	p.free = append(p.free, s)
}

// trim frees the slabs that were not needed since the last call, except one.
func (p *sendPool) trim() (err error) {
	for i := len(p.slabs) - 1; i > 0 && p.spare >= slabSlots; i-- {
		if s := p.slabs[i]; s.taken == 0 {
			p.free = slices.DeleteFunc(p.free, func(free *slot) bool { return free.slab == s })
			p.slabs, p.spare = slices.Delete(p.slabs, i, i+1), p.spare-slabSlots
			err = errors.Join(err, s.close())
		}
	}
	p.spare, p.err = len(p.free), nil
	return err
}

func (p *sendPool) close() (err error) {
	for _, s := range p.slabs {
		err = errors.Join(err, s.close())
	}
	*p = sendPool{}
	return err
}
