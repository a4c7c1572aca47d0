package hwiotest

import (
	"io"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tagwire/tagwire/hwio"
)

// converse runs each end on a goroutine of its own, sleeping whenever it can,
// until both are done. One that is done goes on polling, as a lane would, since
// the other may need its acknowledgements.
func converse(what string, done map[*end]func() bool) {
	var busy, running sync.WaitGroup
	var over atomic.Bool
	busy.Add(len(done))
	for e, isDone := range done {
		running.Go(func() {
			e.sleepUntil(what, func() bool { return isDone() || e.pollErr != nil })
			busy.Done()
			e.sleepUntil("the peer", over.Load)
		})
	}
	busy.Wait()
	over.Store(true)
	for e := range done {
		e.cq.Interrupt()
	}
	running.Wait()
}

// wakeOnFrame plays ping-pong, so that each frame races its receiver's Arm.
func (s *suite) wakeOnFrame(t *testing.T) {
	a, b := s.connect(t)
	frames := mixed(6, s.count(1000), a.conn.Caps().MaxPayload)
	a.onDeliver = func(hwio.Frame) bool {
		if next := len(a.received); next < len(frames) {
			a.send(frames[next])
		}
		return true
	}
	b.onDeliver = func(f hwio.Frame) bool {
		b.send(f)
		return true
	}
	a.send(frames[0])
	converse("a frame", map[*end]func() bool{
		a: func() bool { return len(a.received) == len(frames) },
		b: func() bool { return len(b.received) == len(frames) && len(b.outbox) == 0 },
	})
	requireFrames(t, frames, a.received, a.pollErr)
}

// wakeOnRoom puts a sender to sleep on a full connection, to which no frame
// ever comes back.
func (s *suite) wakeOnRoom(t *testing.T) {
	a, b := s.connect(t)
	size := a.conn.Caps().MaxPayload - 3
	frames := a.fill(0, size)
	frames = append(frames, a.outbox[0])
	for range s.count(30) {
		frames = append(frames, frame(len(frames), size))
		a.outbox = append(a.outbox, frames[len(frames)-1])
	}
	a.quieten()
	converse("room", map[*end]func() bool{
		a: func() bool { return len(a.outbox) == 0 },
		b: func() bool { return len(b.received) == len(frames) },
	})
	requireFrames(t, frames, b.received, b.pollErr)
}

func (s *suite) wakeOnClose(t *testing.T) {
	a, b := s.connect(t)
	requireUsable(a, b)
	b.quieten(a)
	var closer sync.WaitGroup
	closer.Go(a.close)
	b.sleepUntil("the peer's Close", func() bool { return b.pollErr != nil })
	closer.Wait()
	assert.ErrorIs(t, b.pollErr, io.EOF)
}
