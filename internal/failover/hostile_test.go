package failover

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// script is a carrier that takes everything, and delivers what the test gives it.
type script struct {
	hwio.Conn
	input, posted []hwio.Frame
}

func (*script) Caps() hwio.Caps         { return hwio.Caps{MaxPayload: hwio.MinPayload} }
func (*script) Attach(*hwio.Bell) error { return nil }
func (*script) Abandon()                {}
func (*script) Close() error            { return nil }

func (s *script) Post(frames []hwio.Frame) (int, error) {
	s.posted = append(s.posted, frames...)
	return len(frames), nil
}

func (s *script) Poll(sink hwio.Sink) (moved bool, err error) {
	for more := true; more && len(s.input) > 0; moved = true {
		f := s.input[0]
		s.input = s.input[1:]
		more = sink.Deliver(f.Header, f.Payload)
	}
	return moved, nil
}

// witness is a listener's lane and manager, which do nothing but count.
type witness struct {
	hwio.Sink
	hwio.Source
	journal *Journal
	carrier *script

	delivered, tunnels, ups int
}

func (w *witness) Deliver(hwio.Header, []byte) bool { w.delivered++; return true }
func (w *witness) tunnelled(int, hwio.Conn)         { w.tunnels++ }
func (w *witness) up(*Journal, int)                 { w.ups++ }
func (*witness) down(*Journal, error)               {}
func (*witness) active()                            {}
func (*witness) peerCut(*Journal)                   {}
func (*witness) peerClosed()                        {}
func (*witness) drained()                           {}

// newWitness has sent two frames.
func newWitness(t testing.TB) *witness {
	cq, err := hwio.NewCQ()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cq.Close()) })
	w := &witness{carrier: new(script)}
	w.journal = NewJournal(w.carrier, [32]byte{}, false)
	w.journal.observer = w
	require.NoError(t, w.journal.Attach(cq.Add(w, false)))
	_, err = w.journal.Post(make([]hwio.Frame, 2))
	require.NoError(t, err)
	return w
}

func (w *witness) resume() {
	w.carrier = new(script)
	w.journal.resume(w.carrier, w.journal.generation+1)
}

func (w *witness) feed(frames ...hwio.Frame) (err error) {
	w.carrier.input = frames
	for range len(frames) + 1 {
		_, err = w.journal.Poll(w)
	}
	return err
}

func signal(kind uint8, code uint16, a uint64) hwio.Frame {
	return hwio.Frame{Header: hwio.Header{Kind: kind, Code: code, A: a}}
}

// token is signed as the dialler would sign it.
func token(kind uint8, epoch, frames uint64) hwio.Frame {
	format := byte(formatTX)
	if kind == kindRX {
		format = formatRX
	}
	return hwio.Frame{Header: hwio.Header{Kind: kind}, Payload: new(identity).sign(format, true, epoch, frames)}
}

func TestPeerThatBreaksTheProtocolIsNotWaitedFor(t *testing.T) {
	var flood []hwio.Frame
	for n := range uint64(maxUnused + 1) {
		flood = append(flood, signal(kindSwitch, 1, n+1))
	}
	for name, c := range map[string]struct {
		resumed bool
		frames  []hwio.Frame
	}{
		"ack of too much":        {false, []hwio.Frame{signal(kindAck, 0, 3)}},
		"ack that goes back":     {false, []hwio.Frame{signal(kindAck, 0, 2), signal(kindAck, 0, 1)}},
		"unknown kind":           {false, []hwio.Frame{signal(kindAck+reservedKinds-1, 0, 0)}},
		"TX on an open lane":     {false, []hwio.Frame{token(kindTX, 1, 0)}},
		"RX on an open lane":     {false, []hwio.Frame{token(kindRX, 0, 0)}},
		"tunnel through itself":  {false, []hwio.Frame{signal(kindSwitch, 0, 1)}},
		"tunnel for no lane":     {false, []hwio.Frame{signal(kindSwitch, 1, 1), signal(kindSwitch, 999, 2)}},
		"flood of tunnels":       {false, flood},
		"empty token":            {true, []hwio.Frame{signal(kindTX, 0, 0)}},
		"RX before TX":           {true, []hwio.Frame{token(kindRX, 1, 0)}},
		"RX for more than taken": {true, []hwio.Frame{token(kindTX, 1, 0), token(kindRX, 1, 3)}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWitness(t)
			if c.resumed {
				w.resume()
			}
			require.ErrorIs(t, w.feed(append(c.frames, signal(1, 0, 0))...), hwio.ErrProtocol)
			assert.Zero(t, w.delivered, "nothing counts after a violation")
			assert.LessOrEqual(t, w.tunnels, maxUnused)
		})
	}
}

func TestStaleCarrierIsOnlyOneMoreBreak(t *testing.T) {
	w := newWitness(t)
	w.resume()
	require.NoError(t, w.feed(token(kindTX, 5, 0), token(kindRX, 1, 1)))
	w.resume()
	require.NoError(t, w.feed(token(kindTX, 4, 0), signal(1, 0, 0)))
	require.Nil(t, w.journal.carrier)
	w.resume()
	require.NoError(t, w.feed(token(kindTX, 6, 0), token(kindRX, 3, 1)))
	assert.Equal(t, 2, w.ups)
	assert.Zero(t, w.delivered)
	assert.Len(t, w.carrier.posted, 3, "two tokens, and the one frame that never arrived")
}

// FuzzControlFrames plays any series of the journal's own frames, with tokens
// that are properly signed, and new carriers between them.
func FuzzControlFrames(f *testing.F) {
	f.Add([]byte{7, 0, 0, 1, 1, 0, 2, 1, 1, 0, 0, 2})
	f.Add([]byte{3, 1, 1, 6, 0, 0, 3, 0, 0, 4, 1, 0, 5, 0, 0})
	f.Fuzz(func(t *testing.T, steps []byte) {
		w := newWitness(t)
		defer w.journal.Close()
		for ; len(steps) >= 3; steps = steps[3:] {
			frame := signal(kindAck+steps[0]%8, uint16(steps[1]), uint64(steps[2]))
			switch kind := frame.Header.Kind; kind {
			case kindTX, kindRX:
				frame = token(kind, uint64(steps[1]), uint64(steps[2]))
			case kindClosed + 1:
				frame.Header.Kind = 1
			case kindClosed + 2:
				w.resume()
				continue
			}
			if err := w.feed(frame); err != nil && !errors.Is(err, io.EOF) {
				require.ErrorIs(t, err, hwio.ErrProtocol)
			}
			require.LessOrEqual(t, w.journal.out.acked, w.journal.out.backlog.count)
		}
	})
}
