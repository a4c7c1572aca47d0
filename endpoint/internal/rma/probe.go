package rma

import (
	"github.com/tagwire/tagwire/memh"
	"github.com/tagwire/tagwire/proto/wire"
)

// A copy through a mapping succeeds though its owner has been killed, so a flush asks
// the connection. If that has hung up, the peer may yet return by failover. The flush
// then waits behind a request, which the peer answers or the endpoint's end fails.

// suspect returns the latest mapped lease, if its owner may be dead. It is safe from
// any goroutine.
func (ls *leases) suspect() *lease {
	if l := ls.lastMapped.Load(); l != nil && !l.mapping.Connected() {
		return l
	}
	return nil
}

// probe starts a request ahead of a flush, if one is needed. Any answer will do.
func (in *initiator) probe(flush *operation) {
	l := in.leases.suspect()
	if l == nil || in.refusal.Load() != nil {
		return
	}
	op := newOp(in.engine, wire.VerbGet, word[uint64]).op
	op.one[0] = memh.Span{Key: l.key, Data: make([]byte, min(1, l.key.Len()))}
	op.spans, op.bytes, op.probes = op.one[:], len(op.one[0].Data), l
	op.blocking, op.epoch = true, flush.epoch
	in.unfinished.Add(1)
	in.start(op)
}
