package endpoint

import (
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
)

// protocols is what an endpoint knows for choosing a scheme.
type protocols struct {
	lanes  []proto.LaneCaps
	lender hwio.Lender // lane 0's, or nil
	mapper hwio.Mapper // likewise
	rdma   []hwio.RDMA // by lane; nil unless every connection has it

	tables []keptTable // one for each sort of payload seen; there are few
	// alwaysEager is the largest payload that is eager from any host memory.
	alwaysEager int
}

// payloadSort is all about a send, other than its size, that selects a scheme.
type payloadSort struct {
	kind                   hwio.MemoryKind
	flags                  hwio.MemoryFlags
	mapped, gathered, sync bool
}

type keptTable struct {
	sort  payloadSort
	table *proto.Table
}

var (
	plainSlice = payloadSort{kind: hwio.Host, flags: hwio.Registrable}
	allocated  = payloadSort{kind: hwio.Host, flags: hwio.Registrable, mapped: true}
)

func sortOf(s *lane.Source, sync bool) payloadSort {
	if s.Gathered() || s.Kind == "" {
		return payloadSort{kind: hwio.Host, gathered: true, sync: sync}
	}
	return payloadSort{kind: s.Kind, flags: s.Flags, mapped: s.Segment != nil, sync: sync}
}

func (e *Endpoint) table(sort payloadSort) *proto.Table {
	p := &e.protocols
	for i := range p.tables {
		if p.tables[i].sort == sort {
			return p.tables[i].table
		}
	}
	table := proto.Select(proto.Situation{
		Lanes: p.lanes, Kind: sort.kind, Flags: sort.flags,
		Mapped: sort.mapped, Gathered: sort.gathered, Sync: sort.sync,
		Force: e.cfg.Scheme, Threshold: e.cfg.Threshold, ForceFlush: e.cfg.ForceFlush,
	})
	p.tables = append(p.tables, keptTable{sort, table})
	return table
}

// reviseProtocols selects afresh if loans have started or stopped working, as
// they do when a sandbox is tightened.
func (e *Endpoint) reviseProtocols() {
	p := &e.protocols
	var lend, lendMapped bool
	if p.lender != nil {
		lend, lendMapped = p.lender.CanLend(false) == nil, p.lender.CanLend(true) == nil
	}
	if p.tables != nil && lend == p.lanes[0].Lend && lendMapped == p.lanes[0].LendMapped {
		return
	}
	for i := range p.lanes {
		p.lanes[i].Lend, p.lanes[i].LendMapped = lend, lendMapped
	}
	p.tables = nil
	p.alwaysEager = min(e.table(plainSlice).EagerLimit(), e.table(allocated).EagerLimit())
}

// Protocols is an endpoint's choice of scheme, by size, for one sort of memory.
type Protocols struct {
	Memory string
	// Table is shared between like endpoints, and must not be modified.
	Table *proto.Table
	// NoSingleCopy, if not empty, is why a peer on this host cannot read such
	// memory directly.
	NoSingleCopy string
}

// Protocols reports how the endpoint sends ordinary slices, memory from Alloc,
// and each other sort of memory that it has been given.
func (e *Endpoint) Protocols() (report []Protocols) {
	e.ask(func() {
		e.reviseProtocols()
		for _, kept := range e.protocols.tables {
			entry := Protocols{Memory: kept.sort.String(), Table: kept.table}
			if lender := e.protocols.lender; lender != nil {
				if err := lender.CanLend(kept.sort.mapped); err != nil {
					entry.NoSingleCopy = err.Error()
				}
			}
			report = append(report, entry)
		}
	})
	return report
}

func (s payloadSort) String() string {
	text := string(s.kind)
	switch {
	case s.gathered:
		text += ", gathered"
	case s.mapped:
		text += ", from Alloc"
	case !s.flags.Has(hwio.Registrable):
		text += ", not registrable"
	}
	if s.sync {
		text += ", synchronous"
	}
	return text
}
