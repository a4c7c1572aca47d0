package worker

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/tagwire/tagwire/endpoint"
	"github.com/tagwire/tagwire/proto"
)

// snapshotQuery asks the worker's actor, even after its end, who it has and has had.
type snapshotQuery struct {
	children *children
	result   chan<- snapshot
}

type snapshot struct {
	live  map[*endpoint.Endpoint]int
	ended endpoint.Stats
}

func (c snapshotQuery) Undelivered() {
	p := snapshot{live: maps.Clone(c.children.live)}
	addStats(&p.ended, c.children.ended)
	c.result <- p
}

func (w *Worker) snapshot() snapshot {
	result := make(chan snapshot, 1)
	w.ref.Tell(snapshotQuery{&w.children, result})
	return <-result
}

// Endpoints yields the open endpoints that the worker has dialled or accepted, oldest
// first, other than private ones. Each loop sees those that there were when it began, and
// may use or close them.
func (w *Worker) Endpoints() iter.Seq[*endpoint.Endpoint] {
	return func(yield func(*endpoint.Endpoint) bool) {
		live := w.snapshot().live
		byAge := func(a, b *endpoint.Endpoint) int { return cmp.Compare(live[a], live[b]) }
		for _, e := range slices.SortedFunc(maps.Keys(live), byAge) {
			if e.Err() == nil && !e.Private() && w.shared.Accepted(e) && !yield(e) {
				return
			}
		}
	}
}

// Stats returns the totals of every endpoint that the worker has or has had, each up to
// its end. It works after the worker's end too.
func (w *Worker) Stats() endpoint.Stats {
	return w.collectStats(func(*endpoint.Endpoint, int, endpoint.Stats) {})
}

// collectStats is Stats, and also shows each live endpoint's serial number and share.
func (w *Worker) collectStats(each func(e *endpoint.Endpoint, serial int, s endpoint.Stats)) endpoint.Stats {
	p := w.snapshot()
	total := p.ended
	for e, serial := range p.live {
		s := e.Stats()
		each(e, serial, s)
		addStats(&total, s)
	}
	w.shared.SetWorkerStats(&total)
	return total
}

// addStats adds the counters of s to total, which then shares nothing with s.
func addStats(total *endpoint.Stats, s endpoint.Stats) {
	total.Sent, total.Received = addTraffic(total.Sent, s.Sent), addTraffic(total.Received, s.Received)
	total.Connections += s.Connections
	total.Peers += s.Peers
	total.PeersLost += s.PeersLost
	addOutcomes(&total.Calls, s.Calls)
	addOutcomes(&total.SendErrors, s.SendErrors)
	total.CreditStalls += s.CreditStalls
	total.AnnounceStalls += s.AnnounceStalls
	total.Registrations += s.Registrations
	total.RegistrationsRefused += s.RegistrationsRefused
	total.Failovers += s.Failovers
	total.FramesReplayed += s.FramesReplayed
	for i, l := range s.Lanes {
		if i == len(total.Lanes) {
			total.Lanes = append(total.Lanes, endpoint.LaneStats{})
		}
		t := &total.Lanes[i]
		t.FramesSent += l.FramesSent
		t.FramesReceived += l.FramesReceived
		t.BytesSent += l.BytesSent
		t.BytesReceived += l.BytesReceived
	}
}

func addOutcomes(total *endpoint.Outcomes, more endpoint.Outcomes) {
	total.Succeeded += more.Succeeded
	total.HandlerFailed += more.HandlerFailed
	total.TimedOut += more.TimedOut
	total.Cancelled += more.Cancelled
	total.PeerLost += more.PeerLost
	total.Closed += more.Closed
	total.Other += more.Other
}

func addTraffic(total, more map[proto.Scheme]endpoint.Traffic) map[proto.Scheme]endpoint.Traffic {
	if total == nil {
		total = make(map[proto.Scheme]endpoint.Traffic)
	}
	for scheme, t := range more {
		sum := total[scheme]
		total[scheme] = endpoint.Traffic{Messages: sum.Messages + t.Messages, Bytes: sum.Bytes + t.Bytes}
	}
	return total
}
