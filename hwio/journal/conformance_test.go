package journal

import (
	"slices"
	"testing"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/hwiotest"
)

func TestConformance(t *testing.T) {
	t.Run("tcp", func(t *testing.T) {
		hwiotest.Run(t, journalled(tcpPair), hwiotest.Scale(0.2), hwiotest.ReadsIntoPlace())
	})
	t.Run("shm", func(t *testing.T) { hwiotest.Run(t, journalled(shmPair), hwiotest.Scale(0.2)) })
}

func journalled(pair hwiotest.Pair) hwiotest.Pair {
	return func(t *testing.T) (hwio.Conn, hwio.Conn) {
		a, b := pair(t)
		return escaping{Wrap(a, [32]byte{}, true)}, escaping{Wrap(b, [32]byte{}, false)}
	}
}

// escaping gets the suite's frames past the kinds that a journal keeps for itself.
type escaping struct{ hwio.Conn }

const escaped = 0x5a5a << 48 // in Header.A

func (c escaping) Post(frames []hwio.Frame) (int, error) {
	frames = slices.Clone(frames)
	for i := range frames {
		if h := &frames[i].Header; h.Kind>>4 == 4 {
			h.Kind, h.A = h.Kind+16, h.A^escaped
		}
	}
	return c.Conn.Post(frames)
}

func (c escaping) Poll(sink hwio.Sink) (bool, error) { return c.Conn.Poll(restoring{sink}) }

func (c escaping) Trim() { c.Conn.(hwio.Trimmer).Trim() }

type restoring struct{ hwio.Sink }

func restore(h hwio.Header) hwio.Header {
	if h.A>>48 == escaped>>48 {
		h.Kind, h.A = h.Kind-16, h.A^escaped
	}
	return h
}

func (s restoring) Deliver(h hwio.Header, payload []byte) bool {
	return s.Sink.Deliver(restore(h), payload)
}

func (s restoring) Reserve(h hwio.Header, size int) []byte { return s.Sink.Reserve(restore(h), size) }

func (s restoring) Release(h hwio.Header, size int, whole bool) {
	s.Sink.Release(restore(h), size, whole)
}
