//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
)

// anyGID leaves the choice of a GID to each connection, since indexes move when
// addresses change.
const anyGID = -1

// selector is a parsed DEVICE[:PORT[:GID]].
type selector struct {
	device string
	port   uint8 // 0 means each one
	gid    int
}

// selectDevices picks the names that are among the host's devices. If none is,
// it picks every device.
func selectDevices(names, devices []string) (selectors []selector, named bool, err error) {
	for _, name := range names {
		parts := strings.SplitN(name, ":", 3)
		if !slices.Contains(devices, parts[0]) {
			continue
		}
		s := selector{device: parts[0], gid: anyGID}
		for i, part := range parts[1:] {
			n, err := strconv.ParseUint(part, 10, 8)
			switch {
			case err != nil || i == 0 && n == 0:
				return nil, false, fmt.Errorf("device %q: want DEVICE[:PORT[:GID]], with a port from 1 and a GID index from 0, both below 256", name)
			case i == 0:
				s.port = uint8(n)
			default:
				s.gid = int(n)
			}
		}
		if !slices.Contains(selectors, s) {
			selectors = append(selectors, s)
		}
	}
	if len(selectors) > 0 {
		return selectors, true, nil
	}
	for _, device := range slices.Sorted(slices.Values(devices)) {
		selectors = append(selectors, selector{device: device, gid: anyGID})
	}
	return selectors, false, nil
}

// portState is a port as it was when somebody last asked.
type portState struct {
	ibv.PortAttr
	gid ibv.GIDEntry
}

func queryPort(device *ibv.Context, s selector) (state portState, err error) {
	if state.PortAttr, err = device.Port(s.port); err != nil {
		return state, err
	}
	if state.State != ibv.PortActive {
		return state, errors.New("port is not active")
	}
	table, err := device.GIDs()
	if err != nil {
		return state, err
	}
	state.gid, err = chooseGID(table, s, state.ethernet())
	return state, err
}

// chooseGID returns the selected entry or else the best. On Ethernet that is
// the address most likely to be routed.
func chooseGID(table []ibv.GIDEntry, s selector, ethernet bool) (ibv.GIDEntry, error) {
	table = slices.DeleteFunc(table, func(e ibv.GIDEntry) bool {
		return e.Port != uint32(s.port) || e.Index > math.MaxUint8 ||
			s.gid != anyGID && e.Index != uint32(s.gid) || ethernet && e.Type != ibv.GIDRoCEv2
	})
	if len(table) == 0 && s.gid != anyGID {
		return ibv.GIDEntry{}, fmt.Errorf("GID %d is no InfiniBand or RoCE v2 address", s.gid)
	} else if len(table) == 0 {
		return ibv.GIDEntry{}, errors.New("port has no InfiniBand or RoCE v2 address")
	}
	rank := func(e ibv.GIDEntry) int {
		switch ip := netip.AddrFrom16(e.GID).Unmap(); {
		case ip.IsLinkLocalUnicast() && ethernet:
			return 2
		case ip.Is6() && ethernet:
			return 1
		default:
			return 0
		}
	}
	return slices.MinFunc(table, func(a, b ibv.GIDEntry) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Index, b.Index))
	}), nil
}

func (s portState) ethernet() bool { return s.LinkLayer == ibv.LinkEthernet }

// address is the part of a connection's address that comes from its port.
func (s portState) address() wire.Address {
	return wire.Address{
		Ethernet: s.ethernet(), Global: s.ethernet() || s.Flags&ibv.PortNeedsGRH != 0,
		MTU: uint8(s.MTU), LID: s.LID, GID: s.gid.GID,
	}
}

// route finds the way to peer. Both sides reach the same verdict.
func (s portState) route(peer wire.Address) (ibv.Route, error) {
	local := s.address()
	switch {
	case local.Ethernet != peer.Ethernet:
		return ibv.Route{}, errors.New("one side is on InfiniBand and the other on RoCE")
	case local.Ethernet && local.IP().Is4() != peer.IP().Is4():
		return ibv.Route{}, fmt.Errorf("GIDs %v and %v are of different IP versions", local.IP(), peer.IP())
	}
	route := ibv.Route{Port: uint8(s.gid.Port)}
	if !local.Ethernet {
		route.LID = peer.LID
	}
	if sameSubnet := [8]byte(local.GID[:]) == [8]byte(peer.GID[:]); local.Global || peer.Global || !sameSubnet {
		route.Global, route.GID, route.SourceIndex, route.HopLimit = true, peer.GID, uint8(s.gid.Index), math.MaxUint8
	}
	return route, nil
}

// The encodings of a port's width, and of the speed of one of its lanes in
// gigabits of data a second.
var (
	widths = map[uint8]float64{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
	speeds = map[uint8]float64{1: 2, 2: 4, 4: 8, 8: 10, 16: 13.6, 32: 25, 64: 50, 128: 100}
)

// gigabits is the port's data rate, or a modest guess for an unknown encoding.
func (s portState) gigabits() float64 {
	return cmp.Or(widths[s.Width], 1) * cmp.Or(speeds[s.Speed], 25)
}

func (s portState) String() string {
	link := fmt.Sprintf("InfiniBand, LID %d", s.LID)
	if s.ethernet() {
		link = "RoCE v2"
	}
	return fmt.Sprintf("%s, GID %d (%v), MTU %d, %.4g Gb/s", link, s.gid.Index, s.address().IP(), s.MTU.Bytes(), s.gigabits())
}
