package rendezvous

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/faulty"
	"github.com/tagwire/tagwire/proto"
	"github.com/tagwire/tagwire/proto/wire"
)

// story is how one message moved: each side's stages, and what the tap saw.
type story struct {
	sender, receiver stages
	events           []faulty.Event
}

type stages []testutil.Stage

func (all stages) where(keep func(testutil.Stage) bool) stages {
	return slices.DeleteFunc(slices.Clone(all), func(s testutil.Stage) bool { return !keep(s) })
}

func (all stages) named(name string) stages {
	return all.where(func(s testutil.Stage) bool { return s.Name == name })
}

func (all stages) on(lane int) stages {
	return all.where(func(s testutil.Stage) bool { return s.Lane == lane })
}

func (all stages) names() (names []string) {
	for _, s := range all {
		names = append(names, s.Name)
	}
	return names
}

func (all stages) bytes() (sum int) {
	for _, s := range all {
		sum += s.Bytes
	}
	return sum
}

func (all stages) lanes() []int {
	seen := make(map[int]bool)
	for _, s := range all {
		seen[s.Lane] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

// count returns how many events had that action, and their bytes.
func (s story) count(action faulty.Action) (n, bytes int) {
	for _, e := range s.events {
		if e.Action == action {
			n, bytes = n+1, bytes+e.Len
		}
	}
	return n, bytes
}

// arrivals lists the frames of one kind that reached either side.
func (s story) arrivals(kind uint8) []faulty.Event {
	return slices.DeleteFunc(slices.Clone(s.events), func(e faulty.Event) bool {
		return e.Action != faulty.Arrive || e.Header.Kind != kind
	})
}

// acknowledged adds up the ATPs that reached the receiver.
func (s story) acknowledged() (sum int) {
	for _, e := range s.arrivals(wire.KindATP) {
		sum += int(e.Header.B)
	}
	return sum
}

// follows checks that a message of size bytes moved as its row of the table says.
func (s story) follows(t *testing.T, row *proto.Row, size int) {
	t.Helper()
	switch {
	case row.Scheme == proto.Eager:
		require.Empty(t, slices.Concat(s.sender, s.receiver))
		require.Len(t, s.arrivals(wire.KindEager), 1)
	case row.Scheme == proto.Get && size > 0:
		s.isGet(t, size)
		require.Equal(t, lanesWith(row, carries), s.receiver.named("Get").lanes())
	case size == 0 && row.Scheme != proto.Fragments:
		s.isPut(t, proto.Put, 0)
	default:
		s.isPut(t, row.Scheme, size)
		s.hasRoles(t, row, size)
	}
}

func (s story) isGet(t *testing.T, size int) {
	t.Helper()
	require.Equal(t, []string{"RTS"}, s.sender.names())
	require.Equal(t, []string{"ATS"}, s.receiver.on(-1).names())
	require.Len(t, s.arrivals(wire.KindATS), 1)
	require.Empty(t, s.arrivals(wire.KindData))
	_, borrowed := s.count(faulty.Borrow)
	_, read := s.count(faulty.Read)
	require.Equal(t, size, borrowed+read, "each byte is read once")
}

// isPut checks what holds for every way of answering an RTR.
func (s story) isPut(t *testing.T, scheme proto.Scheme, size int) {
	t.Helper()
	require.Equal(t, "RTS", s.sender[0].Name)
	for _, stage := range s.sender[1:] {
		require.Equal(t, scheme.String(), stage.Scheme)
	}
	require.NotEmpty(t, s.arrivals(wire.KindRTR))
	require.Equal(t, size, s.receiver.named("RTR").bytes())
	require.Equal(t, size, s.sender.named("Send").bytes())
	if scheme == proto.Staged || scheme == proto.Pipeline {
		require.Equal(t, size, s.sender.named("Copy").bytes())
	} else {
		require.Empty(t, s.sender.named("Copy"))
	}
	if scheme == proto.Fragments {
		require.Equal(t, []string{"RTS", "Send"}, slices.Compact(s.sender.names()))
		require.Empty(t, s.arrivals(wire.KindATP))
		return
	}
	require.Equal(t, size, s.sender.named("ATP").bytes())
	require.Equal(t, size, s.acknowledged())
	s.atpsFollowTheirData(t)
}

// atpsFollowTheirData replays the tap's record. A fenced ATP counts exactly what
// its own lane has carried. Any other comes after all of its part's data.
func (s story) atpsFollowTheirData(t *testing.T) {
	t.Helper()
	type leg struct {
		part uint32
		lane int
	}
	if writes, _ := s.count(faulty.Write); writes > 0 {
		s.writesAreCovered(t)
		return
	}
	atps, parts := s.sender.named("ATP"), s.receiver.named("RTR")
	byLeg, byPart := make(map[leg]int), make(map[uint32]int)
	dropsEarly := s.arrivals(wire.KindRTR)[0].Header.Flags&wire.FlagEarly == 0
	for _, e := range s.events {
		part := e.Header.Aux
		switch {
		case e.Action != faulty.Arrive:
		case e.Header.Kind == wire.KindData && e.Header.Flags&wire.FlagEarly != 0 && dropsEarly:
		case e.Header.Kind == wire.KindData:
			byLeg[leg{part, e.Lane}] += e.Len
			byPart[part] += e.Len
		case e.Header.Kind != wire.KindATP:
		case atps[0].Fenced:
			require.Equal(t, byLeg[leg{part, e.Lane}], int(e.Header.B), "fenced ATP on lane %d", e.Lane)
		default:
			require.Equal(t, parts[part].Bytes, byPart[part], "ATP on lane %d before part %d had landed", e.Lane, part)
		}
	}
}

// writesAreCovered checks that a flush or a signal follows each lane's last write.
// Software RDMA lands nothing until then, so an early ATP also shows as bad data.
func (s story) writesAreCovered(t *testing.T) {
	t.Helper()
	uncovered := make(map[int]bool)
	for _, e := range s.events {
		switch e.Action {
		case faulty.Write:
			uncovered[e.Lane] = true
		case faulty.Flush, faulty.Signal:
			delete(uncovered, e.Lane)
		default:
		}
	}
	require.Empty(t, uncovered)
}

func (s story) hasRoles(t *testing.T, row *proto.Row, size int) {
	t.Helper()
	sends := s.sender.named("Send")
	require.Equal(t, lanesWith(row, carries), sends.lanes(), "lanes with data")
	require.Equal(t, lanesWith(row, func(r proto.LaneRole) bool { return r.Flush }), s.sender.named("Flush").lanes(), "lanes that flush")
	require.Equal(t, lanesWith(row, func(r proto.LaneRole) bool { return r.ATP }), s.sender.named("ATP").lanes(), "lanes with an ATP")
	if len(s.receiver.named("RTR")) > 1 {
		return // each part is split by itself
	}
	const twoPages = 8 << 10 // both ends of a share are aligned
	for _, role := range row.Lanes {
		carried := sends.on(role.Index).bytes()
		require.InDelta(t, role.Share*float64(size), carried, twoPages, "share of lane %d", role.Index)
		if role.ATP && row.Scheme != proto.Pipeline {
			require.Equal(t, carried, s.sender.named("ATP").on(role.Index).bytes(), "ATP of lane %d", role.Index)
		}
	}
}

func carries(r proto.LaneRole) bool { return r.Share > 0 }

func lanesWith(row *proto.Row, has func(proto.LaneRole) bool) (lanes []int) {
	for _, role := range row.Lanes {
		if has(role) {
			lanes = append(lanes, role.Index)
		}
	}
	return lanes
}
