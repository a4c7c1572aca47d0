package proto

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/property"
	"github.com/tagwire/tagwire/proto/wire"
)

func hostOver(lanes ...LaneCaps) Situation {
	return Situation{Lanes: lanes, Kind: hwio.Host, Flags: hwio.Registrable, Threshold: -1}
}

func schemesOf(t *Table) (schemes []Scheme) {
	for _, r := range t.Rows {
		schemes = append(schemes, r.Scheme)
	}
	return slices.Compact(schemes)
}

func TestSelectSchemes(t *testing.T) {
	unchanged := func(*Situation) {}
	secret := func(s *Situation) { s.Flags = 0 }
	device := func(s *Situation) { s.Kind = "gpu" }
	for name, c := range map[string]struct {
		lane   LaneCaps
		change func(*Situation)
		want   []Scheme
	}{
		"shm":                 {shmLane, unchanged, []Scheme{Eager, Put}},
		"shm, four readers":   {shmLane, func(s *Situation) { s.Lanes = append(s.Lanes, readerLane, readerLane, readerLane) }, []Scheme{Eager, Put, Get}},
		"shm, secret":         {shmLane, secret, []Scheme{Eager, Put}},
		"shm, gathered":       {shmLane, func(s *Situation) { s.Gathered = true }, []Scheme{Eager, Put}},
		"shm, no ptrace":      {shmLane, func(s *Situation) { s.Lanes[0].Lend = false }, []Scheme{Eager, Put}},
		"shm, only mapped":    {shmLane, func(s *Situation) { s.Lanes[0].Lend, s.Mapped = false, true }, []Scheme{Eager, Get}},
		"shm, device":         {shmLane, device, []Scheme{Staged, Pipeline}},
		"tcp":                 {tcpLane, unchanged, []Scheme{Eager, Put}},
		"tcp, no kind":        {tcpLane, func(s *Situation) { s.Kind = "" }, []Scheme{Eager, Put}},
		"tcp, sync":           {tcpLane, func(s *Situation) { s.Sync = true }, []Scheme{Put}},
		"tcp, get impossible": {tcpLane, func(s *Situation) { s.Force = Get }, []Scheme{Eager, Put}},
		"tcp, force staged":   {tcpLane, func(s *Situation) { s.Force = Staged }, []Scheme{Staged, Put}},
		"tcp, late fragments": {tcpLane, func(s *Situation) { s.Force, s.Threshold = Fragments, 1<<20 }, []Scheme{Eager, Put, Fragments}},
		"rc":                  {rcLane, unchanged, []Scheme{Eager, Staged, Pipeline}},
		"rc, region":          {rcLane, func(s *Situation) { s.InRegion = true }, []Scheme{Eager, Put}},
		"rc, device":          {rcLane, device, []Scheme{Put}},
		"rc, force get":       {rcLane, func(s *Situation) { s.Kind, s.Force = "gpu", Get }, []Scheme{Get}},
		"rc, async device":    {rcLane, func(s *Situation) { s.Kind, s.Flags, s.Force = "gpu", 0, Get }, []Scheme{Staged, Pipeline}},
	} {
		s := hostOver(c.lane)
		c.change(&s)
		assert.Equal(t, c.want, schemesOf(Select(s)), "%s:\n%v", name, Select(s))
	}
}

func TestSelectThreshold(t *testing.T) {
	for threshold, want := range map[int]int{0: -1, 1: 0, 100: 99, wire.MaxEager: wire.MaxEager - 1, math.MaxInt: wire.MaxEager} {
		s := hostOver(shmLane)
		s.Threshold = threshold
		assert.Equal(t, want, Select(s).EagerLimit(), "threshold %d", threshold)
	}
	assert.Equal(t, rcLane.MaxPayload, Select(hostOver(rcLane)).EagerLimit())
}

func drawSituation(t *rapid.T) Situation {
	return Situation{
		Lanes:      drawLanes(t),
		Kind:       rapid.SampledFrom([]hwio.MemoryKind{hwio.Host, "gpu"}).Draw(t, "kind"),
		Flags:      rapid.SampledFrom([]hwio.MemoryFlags{hwio.Registrable, 0}).Draw(t, "flags"),
		Mapped:     rapid.Bool().Draw(t, "mapped"),
		Gathered:   rapid.Bool().Draw(t, "gathered"),
		Sync:       rapid.Bool().Draw(t, "sync"),
		ForceFlush: rapid.Bool().Draw(t, "flush"),
		Force:      Scheme(rapid.IntRange(0, int(Fragments)).Draw(t, "force")),
		Threshold:  rapid.OneOf(rapid.Just(-1), rapid.IntRange(0, 1<<20)).Draw(t, "threshold"),
	}
}

// possible restates which schemes can carry a message.
func possible(s Situation, scheme Scheme, size int) bool {
	first, host, pinnable := s.Lanes[0], s.Kind == hwio.Host, s.Flags == hwio.Registrable
	oneSided := first.RDMA && pinnable && !s.Gathered
	switch scheme {
	case Eager:
		return host && !s.Sync && size <= min(wire.MaxEager, first.MaxPayload)
	case Get:
		return oneSided || host && pinnable && !s.Gathered && (first.Lend || first.LendMapped && s.Mapped)
	case Put:
		return oneSided || host
	case Staged:
		return size <= FragmentSize
	case Fragments:
		return host
	default:
		return scheme == Pipeline
	}
}

func TestSelectKeepsItsRules(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		s := drawSituation(t)
		table := Select(s)
		require.Same(t, table, Select(s))
		next := 0
		for i, r := range table.Rows {
			require.Equal(t, next, r.Min)
			for _, size := range []int{r.Min, r.Max} {
				require.Same(t, &table.Rows[i], table.Lookup(size))
				checkChoice(t, s, r, size)
				checkLanes(t, s, r, min(size, 1<<50))
				require.Equal(t, r.Scheme == Eager, size <= table.EagerLimit())
			}
			next = r.Max + 1
		}
		require.Equal(t, math.MaxInt, next-1)
		for scheme := Eager; scheme <= Fragments; scheme++ {
			explained := slices.ContainsFunc(table.Excluded, func(e Exclusion) bool { return e.Scheme == scheme && e.Reason != "" })
			require.Equal(t, !possible(s, scheme, 0), explained, "%v", scheme)
		}
	})
}

func checkChoice(t *rapid.T, s Situation, r Row, size int) {
	require.True(t, possible(s, r.Scheme, size), "%v at %d", r.Scheme, size)
	require.True(t, answersRTR(r.Fallback) && possible(s, r.Fallback, size), "fallback %v at %d", r.Fallback, size)
	if answersRTR(r.Scheme) {
		require.Equal(t, r.Scheme, r.Fallback)
	}
	switch {
	case size < s.Threshold && possible(s, Eager, size):
		require.Equal(t, Eager, r.Scheme)
	case s.Force == Eager && s.Threshold >= 0:
		require.NotEqual(t, Eager, r.Scheme)
	case size >= s.Threshold && possible(s, s.Force, size):
		require.Equal(t, s.Force, r.Scheme)
	default:
		require.NotEqual(t, Fragments, r.Scheme)
		require.False(t, s.Threshold >= 0 && r.Scheme == Eager)
	}
}

// checkLanes holds what a row reports to what the planners do.
func checkLanes(t *rapid.T, s Situation, r Row, size int) {
	var reported, planned []int
	total := 0.0
	for _, l := range r.Lanes {
		if total += l.Share; l.Share > 0 {
			reported = append(reported, l.Index)
		}
	}
	require.InDelta(t, 1, total, 1e-9)
	switch {
	case r.Scheme == Eager:
		require.Equal(t, []int{0}, reported)
	case r.Scheme == Get && !s.Lanes[0].RDMA:
		require.Len(t, reported, Readers(size, s.Mapped, s.Lanes))
	case size > 0:
		for _, share := range PlanPut(nil, 0, size, s.Lanes) {
			planned = append(planned, share.Lane)
		}
		require.Equal(t, planned, reported)
	}
}

func TestSelectTakesTheCheapest(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		s, size := drawSituation(t), drawSize(t)
		s.Force, s.Threshold, s.Sync = Auto, -1, true
		chosen, cheapest := math.Inf(1), math.Inf(1)
		for _, o := range newCandidates(s).offers {
			if o.min <= size && size <= o.max && o.scheme != Fragments {
				cheapest = min(cheapest, o.price.at(size))
				if o.scheme == Select(s).Lookup(size).Scheme {
					chosen = o.price.at(size)
				}
			}
		}
		require.InEpsilon(t, cheapest, chosen, 1e-9)
	})
}

func TestSelectCacheIsBounded(t *testing.T) {
	s := hostOver(tcpLane)
	for s.Threshold = range maxTables + 1 {
		Select(s)
	}
	tables.Lock()
	defer tables.Unlock()
	assert.LessOrEqual(t, len(tables.built), maxTables)
}

func TestTableString(t *testing.T) {
	s := hostOver(tcpLane, tcpLane)
	s.Threshold = 1000
	assert.Equal(t, `bytes         scheme  after RTR  lanes
0..999        eager   put        0:tcp 100%
1000..131071  put     put        0:tcp 100% fenced ATP
131072..      put     put        0:tcp 50% fenced ATP, 1:tcp 50% fenced ATP
no get: the peer cannot read this process's memory over tcp
`, Select(s).String())

	s.ForceFlush = true
	assert.Contains(t, Select(s).String(), "0:tcp 50% flush+ATP, 1:tcp 50% flush+ATP\n")
	s.Force = Pipeline
	assert.Contains(t, Select(s).String(), "0:tcp 50% flush+ATP, 1:tcp 50% flush\n")
}

func TestOnlyARegionIsWorthSendingInPlaceByRDMA(t *testing.T) {
	caps := hwio.Caps{Transport: "rc", MaxPayload: hwio.MinPayload, Latency: 2000, Bandwidth: 4e9, DirectBandwidth: 50e9}
	s := Situation{Lanes: []LaneCaps{{Caps: caps, RDMA: true, Signal: true}}, Flags: hwio.Registrable, Threshold: -1}
	assert.Equal(t, Staged, Select(s).Lookup(256<<10).Scheme, "a copy costs less than a registration")
	s.InRegion = true
	for _, size := range []int{256 << 10, 64 << 20} {
		assert.Contains(t, []Scheme{Get, Put}, Select(s).Lookup(size).Scheme)
	}
}
