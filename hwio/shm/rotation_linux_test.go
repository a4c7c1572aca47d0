//go:build !tagwire_portable

package shm

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// lapClock drives a rotation with laps whose length depends on its choice.
type lapClock struct {
	rotation
	now     time.Duration
	rotates bool
}

func newLapClock(t *testing.T) *lapClock {
	c := &lapClock{rotation: newRotation(), now: time.Hour}
	t.Cleanup(c.stop)
	return c
}

// run returns the share of the laps that rotated.
func (c *lapClock) run(cycles int, stay, rotate time.Duration) float64 {
	rotated, laps := 0, cycles*ringBuffers
	for range laps {
		if c.rotates {
			c.now, rotated = c.now+rotate, rotated+1
		} else {
			c.now += stay
		}
		c.rotates = c.endLap(c.now)
	}
	return float64(rotated) / float64(laps)
}

func TestRotationFollowsTheQuickerWay(t *testing.T) {
	const µs = time.Microsecond
	c := newLapClock(t)
	for _, host := range []struct {
		name         string
		stay, rotate time.Duration
		least, most  float64
	}{
		{"a shared cache", 27 * µs, 9 * µs, 0.99, 1},
		{"no shared cache", 18 * µs, 70 * µs, 0, 0.01},
		{"a shared cache again", 27 * µs, 9 * µs, 0.99, 1},
		{"small frames, and no shared cache", 400 * µs, 700 * µs, 0, 0.01},
		{"small frames, and a shared cache", 490 * µs, 300 * µs, 0.99, 1},
		{"a shared cache, which only rotating keeps fast", 600 * µs, 300 * µs, 0.99, 1},
		{"one core", 9 * µs, 12 * µs, 0, 0.06},
	} {
		c.run(maxRoundCycles+settleCycles+1, host.stay, host.rotate)
		share := c.run(10*maxRoundCycles, host.stay, host.rotate)
		assert.True(t, host.least <= share && share <= host.most, "with %s, %.3f of the laps rotated", host.name, share)
	}
}

func TestRotationEndsAtOnceWhenItIsFarSlower(t *testing.T) {
	c := newLapClock(t)
	c.run(4*maxRoundCycles, 3, 1)
	require.Equal(t, rotating, c.state)
	c.run(4, 2, 8)
	require.Equal(t, staying, c.state)
}

func TestAFirstTrialCostsSmallFramesLittle(t *testing.T) {
	for _, rotate := range []time.Duration{quickLap, 2 * quickLap} {
		require.Less(t, newLapClock(t).run(100, quickLap*3/4, rotate), 0.1)
	}
}

func TestOnlyAFastAndLastingStreamRotates(t *testing.T) {
	c := newLapClock(t)
	assert.Zero(t, c.run(100, quickLap+1, 1), "it was slow")
	for range 100 {
		assert.Zero(t, c.run(firstCycles-2, 2, 1), "it came in short bursts")
		c.now += streamGap
	}
	assert.False(t, c.counted)
	assert.Positive(t, c.run(2*firstCycles, 2, 1))
}

func TestRotationsOfAProcessAreBounded(t *testing.T) {
	var clocks []*lapClock
	for range maxRotations {
		clocks = append(clocks, newLapClock(t))
		require.Positive(t, clocks[len(clocks)-1].run(2*firstCycles, 2, 1))
	}
	late := newLapClock(t)
	require.Zero(t, late.run(2*firstCycles, 2, 1))
	clocks[0].stop()
	require.Positive(t, late.run(2, 2, 1))
}

// setRotating fixes what the next laps do, however long they take.
func (e *end) setRotating(on bool) {
	r := &e.tx.rotation
	r.lastQuick, r.stayed = time.Since(epoch)+time.Hour, time.Hour
	if r.enter(staying, maxRoundCycles); on && r.count() {
		r.enter(rotating, maxRoundCycles)
	}
}

// ignoreLap keeps the lap in progress from counting as quick, and so the test's own speed from
// mattering.
func (e *end) ignoreLap() { e.tx.rotation.lapStart = -time.Hour }

// fillEveryBuffer leaves b with nothing to read.
func fillEveryBuffer(t *testing.T, a, b *end) {
	a.setRotating(true)
	for end := a.tx.position + (ringBuffers+1)*ringBytes; a.tx.position < end; {
		a.ignoreLap()
		a.send(t, hwio.Header{}, decoy(a.tx.position, 10_000))
		b.next(t)
	}
	require.Greater(t, uint64(a.residentPages(t))*pageBytes, uint64(ringBuffers*ringBytes))
	b.Trim() // which tells a how far it has read
}

func TestOldFramesOfAnotherBufferAreNotNew(t *testing.T) {
	a, b := pair(t)
	fillEveryBuffer(t, a, b)
	for lap := range 3 * ringBuffers {
		a.setRotating(lap%3 != 2)
		for end := a.tx.position + ringBytes; a.tx.position < end; {
			_, committed := b.rx.peek()
			require.False(t, committed, "at %d", b.rx.position)
			a.send(t, hwio.Header{}, make([]byte, 1000*(lap%2)))
			b.next(t)
		}
	}
}

func TestTheBuffersAreFreedWhenAStreamEnds(t *testing.T) {
	for name, end := range map[string]func(a, b *end){
		"idle": func(a, _ *end) { a.Trim() },
		"slow, and asleep": func(a, _ *end) {
			a.tx.rotation.lastQuick = -streamGap
			a.Arm(hwio.Readable)
		},
		"slow, and polling": func(a, b *end) {
			a.ignoreLap()
			a.tx.rotation.lastQuick = -streamGap
			for lap := a.tx.position / ringBytes; a.tx.position/ringBytes == lap; b.next(t) {
				a.send(t, hwio.Header{}, make([]byte, 10_000))
			}
		},
	} {
		a, b := pair(t)
		fillEveryBuffer(t, a, b)
		end(a, b)
		assert.Less(t, uint64(a.residentPages(t))*pageBytes, uint64(2*ringBytes), name)
		assert.Zero(t, rotations.Load(), name)
	}
}

func TestClosingEndsARotation(t *testing.T) {
	a, b := pair(t)
	fillEveryBuffer(t, a, b)
	require.NoError(t, a.Close())
	assert.Zero(t, rotations.Load())
}

// backlog is the frames that a writer has sent, and its reader has yet to take.
type backlog struct {
	t      *testing.T
	a, b   *end
	frames [][]byte
}

// fill returns the laps that are then unread.
func (q *backlog) fill(size int) float64 {
	for {
		q.a.ignoreLap()
		payload := decoy(q.a.tx.position, size)
		n, err := q.a.Post([]hwio.Frame{{Payload: payload}})
		require.NoError(q.t, err)
		if n == 0 {
			return float64(q.a.tx.position-q.b.rx.position) / ringBytes
		}
		q.frames = append(q.frames, payload)
	}
}

func (q *backlog) take(n int) {
	for _, want := range q.frames[:n] {
		_, payload := q.b.PeekInline(0, 0)
		require.True(q.t, bytes.Equal(want, payload), "at %d", q.b.rx.position)
		q.b.SkipInline(len(payload))
	}
	q.frames = q.frames[n:]
}

func TestOnlySidesThatTakeTurnsGetADeeperRing(t *testing.T) {
	a, b := pair(t)
	q := backlog{t: t, a: a, b: b}
	for range 4 {
		require.InDelta(t, 1, q.fill(5000), 0.1, "it does not rotate")
		q.take(len(q.frames))
	}
	q.fill(5000)
	a.setRotating(true)
	for range 8 {
		q.take(len(q.frames) / 2)
		require.InDelta(t, 1, q.fill(5000), 0.1, "the reader is only slow")
	}
	for depth := 2; depth < 2*maxDepth; depth++ {
		q.take(len(q.frames))
		require.InDelta(t, min(depth, maxDepth), q.fill(5000), 0.1)
	}
}

func TestADeepRingLosesNothingWhenItsRotationEnds(t *testing.T) {
	a, b := pair(t)
	q, dice := backlog{t: t, a: a, b: b}, rand.New(rand.NewPCG(1, 2))
	var deep int
	for round := range 200 {
		a.setRotating(round%40 < 30)
		if q.fill(1000+dice.IntN(maxPayloadBytes-1000)) > 2 && round%40 >= 30 {
			deep++
		}
		if round%40 < 20 {
			q.take(len(q.frames))
		} else {
			q.take(dice.IntN(len(q.frames)/2 + 1))
			b.Trim()
			a.Trim()
		}
	}
	q.take(len(q.frames))
	require.Positive(t, deep, "no rotation ended with laps unread")
}

func TestASleepingWriterIsWokenOnceAQuarterOfItsRingIsFree(t *testing.T) {
	a, b := pair(t)
	q := backlog{t: t, a: a, b: b}
	a.setRotating(true)
	for range maxDepth + 1 {
		q.take(len(q.frames))
		q.fill(5000)
		require.True(t, a.Arm(hwio.Writable))
		all := len(q.frames)
		q.take(all / 8)
		require.True(t, b.peerAwaits(hwio.Writable))
		q.take(all / 4)
		require.False(t, b.peerAwaits(hwio.Writable))
	}
}

// deepen leaves a full ring of the greatest depth.
func (q *backlog) deepen() {
	q.a.setRotating(true)
	for range maxDepth + 1 {
		q.take(len(q.frames))
		q.fill(5000)
	}
	require.EqualValues(q.t, maxDepth, q.a.tx.depth)
}

func TestADeepRingWhoseReaderHasSlowedDownIsFreed(t *testing.T) {
	a, b := pair(t)
	q := backlog{t: t, a: a, b: b}
	q.deepen()
	for range 30 * ringBuffers {
		a.tx.rotation.lastQuick = -streamGap
		q.take(10)
		q.fill(5000)
	}
	assert.Less(t, uint64(a.residentPages(t))*pageBytes, uint64(2*ringBytes))
	assert.Zero(t, rotations.Load())
}

func TestAWriterWhoseRotationHasEndedIsWokenOnlyForRoom(t *testing.T) {
	a, b := pair(t)
	q := backlog{t: t, a: a, b: b}
	q.deepen()
	a.setRotating(false)
	q.take(len(q.frames) / 4)
	require.Greater(t, q.fill(5000), 2.0)
	require.True(t, a.Arm(hwio.Writable))
	for b.peerAwaits(hwio.Writable) {
		q.take(1)
	}
	require.False(t, a.tx.blocked())
}
