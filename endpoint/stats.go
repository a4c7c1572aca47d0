package endpoint

import (
	"sync"

	"github.com/tagwire/tagwire/lane"
	"github.com/tagwire/tagwire/proto"
)

// Traffic counts messages and the bytes of their payloads.
type Traffic struct{ Messages, Bytes uint64 }

func (t *Traffic) add(bytes int) {
	t.Messages++
	t.Bytes += uint64(bytes)
}

// Stats is a snapshot of an endpoint's counters.
type Stats struct {
	// Sent and Received count by scheme. A receiver cannot tell whether its
	// sender staged, and counts every put as Put.
	Sent, Received map[proto.Scheme]Traffic

	// UnexpectedBytes is the memory of messages that no receive has matched.
	UnexpectedBytes int
	// CreditStalls counts the times that a send had to ask the peer for credit.
	CreditStalls uint64
	// AnnounceStalls counts the times that sends stopped at the limit of
	// announced messages.
	AnnounceStalls uint64
	// RegistrationsRefused counts buffers that an RDMA device would not pin.
	RegistrationsRefused uint64
	// Failovers counts the times that a lane broke and was resumed, and
	// FramesReplayed what had to be sent again.
	Failovers, FramesReplayed uint64

	Lanes []LaneStats // in the order of Endpoint.Lanes
}

// LaneStats are the counters of one lane.
type LaneStats = lane.Counters

// counters belong to the endpoint's turn.
type counters struct {
	sent, received [proto.Fragments + 1]Traffic

	creditStalls, announceStalls, registrationsRefused uint64
}

// Stats returns the endpoint's counters. It works after the endpoint's end too.
func (e *Endpoint) Stats() Stats {
	var s Stats
	var lanes []*lane.Lane
	e.ask(func() {
		c := &e.counters
		s = Stats{
			Sent: byScheme(c.sent[:]), Received: byScheme(c.received[:]),
			CreditStalls: c.creditStalls, AnnounceStalls: c.announceStalls, RegistrationsRefused: c.registrationsRefused,
		}
		if e.failover != nil {
			s.Failovers, s.FramesReplayed = e.failover.Failovers, e.failover.Replayed
		}
		lanes = append(lanes, e.lanes...)
	})
	for i := range e.origins {
		o := &e.origins[i]
		o.matcher.mu.Lock()
		s.UnexpectedBytes += o.window.Held()
		o.matcher.unlock()
	}

	var reports sync.WaitGroup
	s.Lanes = make([]LaneStats, len(lanes))
	for i, l := range lanes {
		if l != nil {
			reports.Add(1)
			l.Report(func(c lane.Counters) {
				s.Lanes[i] = c
				reports.Done()
			})
		}
	}
	reports.Wait()
	return s
}

func byScheme(traffic []Traffic) map[proto.Scheme]Traffic {
	used := make(map[proto.Scheme]Traffic)
	for scheme, t := range traffic {
		if t.Messages > 0 {
			used[proto.Scheme(scheme)] = t
		}
	}
	return used
}
