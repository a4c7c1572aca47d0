//go:build linux && (amd64 || arm64) && !tagwire_portable

package ibv

import (
	"runtime"
	"unsafe"
)

var (
	allocPD   = declare("ibv_alloc_pd")
	deallocPD = declare("ibv_dealloc_pd")
	regMR     = declare("ibv_reg_mr_iova")
	deregMR   = declare("ibv_dereg_mr")
	createAH  = declare("ibv_create_ah")
	destroyAH = declare("ibv_destroy_ah")
)

// PD is a protection domain. A key works only on queue pairs of its own domain.
type PD struct{ handle uintptr }

// NewPD makes a protection domain.
func (c *Context) NewPD() (PD, error) {
	handle, err := allocPD.create(c.handle)
	return PD{handle}, err
}

// Close frees the domain.
func (pd PD) Close() error { return deallocPD.check(pd.handle) }

// MR is a registered memory region.
type MR struct {
	handle              uintptr
	pinner              runtime.Pinner
	LocalKey, RemoteKey uint32
}

// Register pins b, which must not be empty. Work requests name its first byte
// by address, which must have the same offset within a page.
func (pd PD) Register(b []byte, address uint64, access Access) (mr *MR, err error) {
	mr = new(MR)
	mr.pinner.Pin(unsafe.SliceData(b))
	mr.handle, err = regMR.create(pd.handle, uintptr(Address(b)), uintptr(len(b)), uintptr(address), uintptr(access))
	if err != nil {
		mr.pinner.Unpin()
		return nil, err
	}
	head := at[mrHead](mr.handle)
	mr.LocalKey, mr.RemoteKey = head.lkey, head.rkey
	return mr, nil
}

// Close revokes the keys and unpins the memory.
func (mr *MR) Close() error {
	defer mr.pinner.Unpin()
	return deregMR.check(mr.handle)
}

// Span names b, a part of a region that was registered at its own address.
func (mr *MR) Span(b []byte) Span {
	return Span{Addr: Address(b), Length: uint32(len(b)), Key: mr.LocalKey}
}

// AH is an address handle: a route, resolved once. It must outlive the sends
// that refer to it.
type AH struct{ handle uintptr }

// NewAH resolves route.
func (pd PD) NewAH(route Route) (AH, error) {
	handle, err := createAH.create(pd.handle, uintptr(unsafe.Pointer(&route)))
	return AH{handle}, err
}

// Close destroys the handle.
func (ah AH) Close() error { return destroyAH.check(ah.handle) }
