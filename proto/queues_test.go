package proto

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/internal/testutil/property"
)

// The owner of each node is its place, as the model counts.
type (
	testQueues  = Queues[int, int]
	testOrigin  = Origin[int, int]
	testPosted  = Posted[int, int]
	testArrived = Arrived[int, int]
)

func TestMatch(t *testing.T) {
	assert.True(t, Exact(7).Matches(7))
	assert.False(t, Exact(7).Matches(7|1<<63))
	assert.True(t, Any().Matches(math.MaxUint64))
	assert.True(t, Match{Tag: 0x10, Mask: 0xf0}.Matches(0x71f))
	assert.NoError(t, Match{Tag: 0x10, Mask: 0xf0}.Check())
	assert.ErrorContains(t, Match{Tag: 7}.Check(), "use Exact(0x7)")
}

// matchModel drives a Queues beside two plain slices, each oldest first.
type matchModel struct {
	q       testQueues
	origins [3]testOrigin
	places  int

	posted, unposted []*testPosted
	arrived, removed []*testArrived
}

func (m *matchModel) peer(t *rapid.T) *testOrigin {
	return &m.origins[rapid.IntRange(0, len(m.origins)-1).Draw(t, "peer")]
}

func (m *matchModel) peerOrAny(t *rapid.T) *testOrigin {
	if rapid.Bool().Draw(t, "any") {
		return nil
	}
	return m.peer(t)
}

const modelTags = 32

func drawMatch(t *rapid.T) Match {
	masks := []uint64{math.MaxUint64, math.MaxUint64, math.MaxUint64, 0x1f, 0x1e, 0x0f}
	mask := rapid.SampledFrom(masks).Draw(t, "mask")
	return Match{Tag: rapid.Uint64Range(0, modelTags-1).Draw(t, "tag") & mask, Mask: mask}
}

// moveOne moves a random item between two lists.
func moveOne[T any](t *rapid.T, from, to *[]*T) *T {
	if len(*from) == 0 {
		t.Skip("nothing to move")
	}
	i := rapid.IntRange(0, len(*from)-1).Draw(t, "index")
	item := (*from)[i]
	*from, *to = slices.Delete(*from, i, i+1), append(*to, item)
	return item
}

func filtered[T any](items []*T, keep func(*T) bool) (kept []*T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func firstOf[T any](items []*T) *T {
	if len(items) == 0 {
		return nil
	}
	return items[0]
}

func (m *matchModel) post(t *rapid.T) {
	for range rapid.IntRange(1, 12).Draw(t, "count") {
		m.places++
		p := &testPosted{Match: drawMatch(t), From: m.peerOrAny(t), Owner: m.places}
		if m.places%7 == 0 {
			m.q.NumberPosted(p)
			m.unposted = append(m.unposted, p)
		} else {
			m.q.post(p)
			m.posted = append(m.posted, p)
		}
	}
}

func (m *matchModel) keep(t *rapid.T) {
	for range rapid.IntRange(1, 12).Draw(t, "count") {
		m.places++
		a := &testArrived{Tag: rapid.Uint64Range(0, modelTags-1).Draw(t, "tag"), From: m.peer(t), Owner: m.places}
		if m.places%7 == 0 {
			m.q.NumberArrived(a)
			m.removed = append(m.removed, a)
		} else {
			m.q.keep(a)
			m.arrived = append(m.arrived, a)
		}
	}
}

// search tries a random run of tags, so that indexes grow unevenly.
func (m *matchModel) search(t *rapid.T) {
	from, scope, match := m.peer(t), m.peerOrAny(t), drawMatch(t)
	for range rapid.IntRange(1, modelTags).Draw(t, "count") {
		tag := match.Tag
		require.Same(t, firstOf(filtered(m.posted, func(p *testPosted) bool {
			return (p.From == nil || p.From == from) && tag&p.Match.Mask == p.Match.Tag
		})), m.q.FindPosted(from, tag))
		require.Same(t, firstOf(filtered(m.arrived, func(a *testArrived) bool {
			return (scope == nil || a.From == scope) && a.Tag&match.Mask == match.Tag
		})), m.q.FindArrived(scope, match))
		match.Tag = (match.Tag + 5) % modelTags & match.Mask
	}
}

func (m *matchModel) drain(t *rapid.T) {
	from := m.peerOrAny(t)
	for p := range m.q.AllPosted(from) {
		m.q.Unpost(p)
	}
	for a := range m.q.AllArrived(from) {
		m.q.Remove(a)
	}
	m.posted = filtered(m.posted, func(p *testPosted) bool { return p.From != from })
	m.arrived = filtered(m.arrived, func(a *testArrived) bool { return from != nil && a.From != from })
}

func (m *matchModel) check(t *rapid.T) {
	slices.SortFunc(m.posted, func(a, b *testPosted) int { return cmp.Compare(a.Owner, b.Owner) })
	slices.SortFunc(m.arrived, func(a, b *testArrived) int { return cmp.Compare(a.Owner, b.Owner) })
	for _, from := range []*testOrigin{nil, &m.origins[0], &m.origins[1], &m.origins[2]} {
		posted := filtered(m.posted, func(p *testPosted) bool { return p.From == from })
		arrived := filtered(m.arrived, func(a *testArrived) bool { return from == nil || a.From == from })
		require.True(t, slices.Equal(posted, slices.Collect(m.q.AllPosted(from))), "receives")
		require.True(t, slices.Equal(arrived, slices.Collect(m.q.AllArrived(from))), "messages")
		require.Same(t, firstOf(arrived), m.q.OldestArrived(from))
		require.Equal(t, len(arrived) > 0, m.q.HasArrived(from))
		wanted := slices.ContainsFunc(m.posted, func(p *testPosted) bool { return p.From == nil || p.From == from })
		require.Equal(t, wanted, m.q.Wanted(from))
	}
	require.Len(t, filtered(m.posted, (*testPosted).Queued), len(m.posted))
	require.Len(t, filtered(m.arrived, (*testArrived).Queued), len(m.arrived))
	require.Empty(t, filtered(m.unposted, (*testPosted).Queued))
	require.Empty(t, filtered(m.removed, (*testArrived).Queued))
}

func TestQueuesAgreeWithModel(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		m := new(matchModel)
		for range rapid.IntRange(0, 10).Draw(t, "backlog") {
			m.post(t)
			m.keep(t)
			m.search(t)
		}
		t.Repeat(map[string]func(*rapid.T){
			"":        m.check,
			"post":    m.post,
			"keep":    m.keep,
			"search":  m.search,
			"drain":   m.drain,
			"unpost":  func(t *rapid.T) { m.q.Unpost(moveOne(t, &m.posted, &m.unposted)) },
			"repost":  func(t *rapid.T) { m.q.Repost(moveOne(t, &m.unposted, &m.posted)) },
			"remove":  func(t *rapid.T) { m.q.Remove(moveOne(t, &m.arrived, &m.removed)) },
			"restore": func(t *rapid.T) { m.q.Restore(moveOne(t, &m.removed, &m.arrived)) },
		})
		m.search(t)
	})
}

func TestQueuesWalkSurvivesOtherChanges(t *testing.T) {
	var q testQueues
	receives := make([]testPosted, 6)
	for i := range receives {
		receives[i].Owner = i
		q.post(&receives[i])
	}
	var seen []int
	for p := range q.AllPosted(nil) {
		seen = append(seen, p.Owner)
		q.Unpost(&receives[p.Owner+1])
		q.Unpost(p)
		q.post(p)
	}
	assert.Equal(t, []int{0, 2, 4}, seen)
}

func TestQueuesRefuseANodeTwice(t *testing.T) {
	var q testQueues
	p, a := new(testPosted), &testArrived{From: new(testOrigin)}
	q.Unpost(p)
	q.Remove(a)
	q.post(p)
	q.keep(a)
	assert.Panics(t, func() { q.Repost(p) })
	assert.Panics(t, func() { q.Restore(a) })
}

// backlog queues n receives and n messages, with tags from 1.
func backlog(q *testQueues, from *testOrigin, n int) {
	for i := range uint64(n) {
		q.post(&testPosted{Match: Exact(i + 1)})
		q.keep(&testArrived{Tag: i + 1, From: from})
	}
}

func TestQueuesIndexOnlyOnAMiss(t *testing.T) {
	var q testQueues
	var from testOrigin
	const n = 2 * keptKeys
	backlog(&q, &from, n)
	take := func(tag uint64) {
		q.Unpost(q.FindPosted(&from, tag))
		q.Remove(q.FindArrived(nil, Exact(tag)))
	}
	for tag := range uint64(n / 4) {
		take(tag + 1)
	}
	assert.Nil(t, q.anyPeer.index)
	assert.Nil(t, q.arrived.index)

	take(n)
	assert.NotNil(t, q.anyPeer.index)
	for tag := uint64(n - 1); tag > n/4; tag-- {
		take(tag)
	}
	assert.Nil(t, q.anyPeer.index, "a large index is dropped when it empties")
	assert.Nil(t, q.arrived.index)
}

func TestQueuesDoNotAllocate(t *testing.T) {
	for _, n := range []int{0, 1000} {
		var q testQueues
		var from testOrigin
		backlog(&q, &from, n)
		p, a := &testPosted{Match: Exact(0)}, &testArrived{From: &from}
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			q.post(p)
			q.Unpost(q.FindPosted(&from, 0))
			q.keep(a)
			q.Remove(q.FindArrived(&from, Exact(0)))
		}), "behind %d", n)
	}
}

func TestArrivedIsSmall(t *testing.T) {
	assert.LessOrEqual(t, reflect.TypeFor[Arrived[*int, *int]]().Size(), uintptr(112))
}

// BenchmarkQueues queues, finds and removes one node behind a backlog.
func BenchmarkQueues(b *testing.B) {
	for _, n := range []int{0, 100, 100_000} {
		var q testQueues
		var from testOrigin
		backlog(&q, &from, n)
		b.Run(fmt.Sprintf("posted/behind=%d", n), func(b *testing.B) {
			p := &testPosted{Match: Exact(0)}
			for b.Loop() {
				q.post(p)
				q.Unpost(q.FindPosted(&from, 0))
			}
		})
		b.Run(fmt.Sprintf("arrived/behind=%d", n), func(b *testing.B) {
			a := &testArrived{From: &from}
			for b.Loop() {
				q.keep(a)
				q.Remove(q.FindArrived(&from, Exact(0)))
			}
		})
	}
}

// post queues p as the newest receive.
func (q *Queues[R, M]) post(p *Posted[R, M]) {
	q.NumberPosted(p)
	q.Repost(p)
}

// keep queues a as the newest message.
func (q *Queues[R, M]) keep(a *Arrived[R, M]) {
	q.NumberArrived(a)
	q.Restore(a)
}
