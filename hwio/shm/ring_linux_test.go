//go:build !tagwire_portable

package shm

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/property"
)

// decoy returns a payload for the frame at position. Each of its cache lines
// starts with the word that would commit a frame there on the next lap.
func decoy(position uint64, size int) []byte {
	payload := pattern(size, byte(position/lineBytes))
	for i := lineBytes - headBytes; i+8 <= uint64(size); i += lineBytes {
		binary.NativeEndian.PutUint64(payload[i:], commitWord(position+headBytes+i+ringBytes, 8))
	}
	return payload
}

func TestRingIsAQueue(t *testing.T) {
	a, b := pair(t)
	sizes := rapid.OneOf(rapid.IntRange(0, 40), rapid.IntRange(0, 5000), rapid.IntRange(60_000, maxPayloadBytes))
	var queue []hwio.Frame
	property.Check(t, func(t *rapid.T) {
		t.Repeat(map[string]func(*rapid.T){
			"post": func(t *rapid.T) {
				var frames []hwio.Frame
				position := a.tx.position
				for _, size := range rapid.SliceOfN(sizes, 1, 6).Draw(t, "sizes") {
					frames = append(frames, hwio.Frame{Header: hwio.Header{A: position}, Payload: decoy(position, size)})
					position = after(position, uint64(size))
				}
				n, err := a.Post(frames)
				require.NoError(t, err)
				require.True(t, n > 0 || len(queue) > 0, "an empty ring refused a frame")
				queue = append(queue, frames[:n]...)
			},
			"poll": func(t *rapid.T) {
				moved, err := b.Poll(b)
				require.NoError(t, err)
				require.Equal(t, len(queue) > 0, moved)
				require.LessOrEqual(t, len(b.frames), len(queue))
				for i, frame := range b.frames {
					require.Equal(t, queue[i].Header, frame.Header)
					require.Equal(t, queue[i].Payload, frame.Payload)
				}
				queue, b.frames = queue[len(b.frames):], nil
			},
			"trim":   func(*rapid.T) { b.Trim(); a.Trim() },
			"rotate": func(t *rapid.T) { a.setRotating(rapid.Bool().Draw(t, "on")) },
		})
	})
}

func TestOldPayloadIsNotAFrame(t *testing.T) {
	a, b := pair(t)
	for a.tx.position < ringBytes {
		a.send(t, hwio.Header{}, decoy(a.tx.position, 10_000))
		b.next(t)
	}
	for a.tx.position < 2*ringBytes {
		_, committed := b.rx.peek()
		require.False(t, committed, "at %d", b.rx.position)
		a.send(t, hwio.Header{}, nil)
		b.next(t)
	}
}

func TestStampsOutlastTheirRange(t *testing.T) {
	a, b := pair(t)
	const start = 1<<32 - ringBytes
	a.tx.position, a.tx.read, a.tx.limit, b.rx.position = start, start, start+ringBytes, start
	b.rx.publish()
	for i := range 3 * ringBytes / 1024 {
		a.send(t, hwio.Header{Aux: uint32(i)}, pattern(i%2000, 0))
		require.Equal(t, uint32(i), b.next(t).Header.Aux)
	}
}

func TestOversizedPayload(t *testing.T) {
	a, b := pair(t)
	n, err := a.Post([]hwio.Frame{{}, {Payload: make([]byte, maxPayloadBytes+1)}})
	require.ErrorIs(t, err, hwio.ErrTooLarge)
	require.Equal(t, 1, n)
	a.send(t, hwio.Header{A: 2}, nil)
	b.next(t)
	assert.Equal(t, uint64(2), b.next(t).Header.A)
}

func TestCorruptCommitWord(t *testing.T) {
	for name, word := range map[string]uint64{
		"size":  commitWord(lineBytes, maxPayloadBytes+1),
		"stamp": commitWord(2*lineBytes, 0),
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t)
			a.send(t, hwio.Header{}, nil)
			a.tx.ring.head(lineBytes).commit = word
			require.ErrorIs(t, b.failure(), hwio.ErrProtocol)
			assert.Len(t, b.frames, 1)
		})
	}
}

func TestCorruptCursor(t *testing.T) {
	for name, cursor := range map[string]uint64{"ahead": 1 << 40, "behind": 0} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t)
			frame := hwio.Frame{Payload: make([]byte, maxPayloadBytes)}
			for range 5 {
				a.send(t, frame.Header, frame.Payload)
				b.next(t)
			}
			b.mine.consumed.Store(cursor)
			_, err := a.Post([]hwio.Frame{frame, frame, frame, frame, frame})
			require.ErrorIs(t, err, hwio.ErrProtocol)
			require.ErrorIs(t, a.failure(), hwio.ErrProtocol)
		})
	}
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	a, b := pair(t)
	b.handler = func(hwio.Header, []byte) {}
	frames := []hwio.Frame{{Payload: pattern(8, 0)}, {Payload: pattern(20_000, 0)}}
	assert.Zero(t, testing.AllocsPerRun(300, func() {
		b.cq.Arm()
		_, _ = a.Post(frames)
		b.settle()
	}))
}

func TestCopierFollowsItsTimings(t *testing.T) {
	var c copier
	for _, round := range []struct {
		cached int64
		bypass bool
	}{{50, false}, {200, true}, {50, true}, {40, false}, {50, false}} {
		c.record(false, round.cached)
		c.record(false, 1e6) // preempted
		c.record(true, 30)
		c.decide()
		require.Equal(t, round.bypass, c.bypass)
	}
}

// checkedSink verifies what a reader may assume, whatever the ring holds.
type checkedSink struct {
	hwio.Sink
	t      *testing.T
	frames int
	buf    [maxPayloadBytes]byte
}

func (s *checkedSink) Deliver(_ hwio.Header, payload []byte) bool {
	s.frames++
	require.Equal(s.t, cap(payload), copy(s.buf[:], payload))
	return true
}

// exercise runs both directions of a connection whose memory is suspect.
func exercise(t *testing.T, victim, peer *end) {
	sink := &checkedSink{t: t}
	frames := []hwio.Frame{{}, {Payload: pattern(100, 0)}, {Payload: pattern(30_000, 0)}}
	for range 40 {
		sink.frames = 0
		_, pollErr := victim.Poll(sink)
		require.LessOrEqual(t, sink.frames, pollFrames)
		_, postErr := victim.Post(frames)
		for _, err := range []error{pollErr, postErr} {
			if err != nil {
				require.ErrorIs(t, err, hwio.ErrProtocol)
			}
		}
		victim.Arm(hwio.Readable | hwio.Writable)
		victim.Trim()
		_ = victim.CanLend(false)
		_, _ = peer.Post(frames)
	}
}

// scribble applies a script of 4-byte steps to the words that victim reads.
func scribble(victim *end, buffer *ringMemory, script []byte) {
	position := uint64(0)
	for ; len(script) >= 4; script = script[4:] {
		value := uint64(script[1]) | uint64(script[2])<<8 | uint64(script[3])<<16
		commit := &buffer.head(position).commit
		switch script[0] % 8 {
		case 0:
			atomic.StoreUint64(commit, value<<(script[0]>>2))
		case 1:
			victim.peer.consumed.Store(value << (script[0] >> 3))
		case 2:
			victim.peer.armed.Store(uint32(value))
			victim.peer.wakeAt.Store(value)
			victim.peer.unfenced.Store(uint32(value))
			victim.peer.readRefusal.Store(uint32(value))
		case 3:
			position = value &^ (lineBytes - 1)
		case 4:
			atomic.StoreUint64(commit, commitWord(position, value))
		default:
			size := value % (maxPayloadBytes + 1)
			atomic.StoreUint64(commit, commitWord(position, size)|uint64(script[0]>>7)*rotates)
			position = after(position, size)
		}
	}
}

func FuzzRing(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for i := range 24 {
		script := make([]byte, 4*i)
		_, _ = random.Read(script)
		f.Add(script, i%2 == 0)
	}
	f.Add([]byte{5, 0, 0, 1, 5, 0, 0, 1, 5, 0, 0, 1, 5, 0, 0xff, 0, 5, 0, 0, 1}, false) // fills the overhang
	f.Fuzz(func(t *testing.T, script []byte, concurrent bool) {
		victim, peer := pair(t)
		buffer := victim.rx.ring.ringMemory
		scribble(victim, buffer, script)
		var stop atomic.Bool
		var rewriter sync.WaitGroup
		defer rewriter.Wait()
		defer stop.Store(true)
		rewriter.Go(func() {
			for concurrent && !stop.Load() {
				scribble(victim, buffer, script)
			}
		})
		exercise(t, victim, peer)
	})
}
