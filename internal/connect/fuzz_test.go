package connect

import (
	"bytes"
	"context"
	"io"
	"net"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

type message interface {
	encode() []byte
	decode(body []byte) error
}

func sampleHello() *hello {
	return &hello{
		id: hwio.ID{1}, key: [32]byte{9}, failover: time.Second, lanes: 2, routes: 1, name: "näme", socket: "@dialler",
		offers: []offer{{"shm", ""}, {"rc", "no device"}, {tcpName, ""}},
	}
}

func sampleMessages() []message {
	return []message{
		sampleHello(),
		&outcome{failed: true, reason: "port down"},
		&denial{deniedBusy, "full"},
		&join{session: digest{1}, nonce: nonce{2}, lane: 7, resume: true},
		&challenge{hwio.ID{1}, nonce{2}, digest{3}},
	}
}

func emptyMessages() []message {
	return []message{new(hello), new(outcome), new(denial), new(join), new(challenge)}
}

func TestMessagesDecodeOnlyWhole(t *testing.T) {
	for i, sample := range sampleMessages() {
		body, got := sample.encode(), emptyMessages()[i]
		require.NoError(t, got.decode(body))
		require.Equal(t, sample, got)
		for n := range body {
			require.ErrorIs(t, emptyMessages()[i].decode(body[:n]), hwio.ErrProtocol)
		}
		require.ErrorIs(t, emptyMessages()[i].decode(append(body, 0)), hwio.ErrProtocol)
	}
}

func FuzzMessages(f *testing.F) {
	for _, sample := range sampleMessages() {
		f.Add(sample.encode())
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for i, first := range emptyMessages() {
			if first.decode(body) == nil {
				second := emptyMessages()[i]
				require.NoError(t, second.decode(first.encode()))
				require.Equal(t, first, second)
			}
		}
	})
}

func FuzzPreamble(f *testing.F) {
	for _, seed := range []string{preamble, magic, "GET /", "\x16\x03\x01", ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		want := bytes.HasPrefix(input, []byte(preamble))
		require.Equal(t, want, readPreamble(bytes.NewReader(input)) == nil)
		require.Equal(t, want, readPreamble(iotest.OneByteReader(bytes.NewReader(input))) == nil)
	})
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"host:1", "[::1]:80", "[fe80::1%lo]:0", ":0", "unix:///a b", "unix://a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if first, err := parseAddress(text); err == nil {
			second, err := parseAddress(first.String())
			require.NoError(t, err)
			require.Equal(t, first, second)
		}
	})
}

// scriptedSocket reads a fixed input, and discards what is written.
type scriptedSocket struct {
	net.Conn
	input io.Reader
}

func (s scriptedSocket) Read(p []byte) (int, error) { return s.input.Read(p) }
func (scriptedSocket) Write(p []byte) (int, error)  { return len(p), nil }
func (scriptedSocket) SetDeadline(time.Time) error  { return nil }
func (scriptedSocket) Close() error                 { return nil }
func (scriptedSocket) LocalAddr() net.Addr          { return nil }

// FuzzHandshake gives both halves of the handshake a peer that says anything. They
// must end, having closed what they connected.
func FuzzHandshake(f *testing.F) {
	plain := register(f, &fake{name: "plain", connect: func(_ context.Context, link hwio.Link) error {
		_, err := link.Recv()
		return err
	}})
	w := newWorker(f, transports("plain"), resumable)
	l := &Listener{c: w.Connector, accept: (*Session).Close, handshakeSlots: newHandshakeSlots(1, patience, patience)}

	greeting := sampleHello()
	greeting.lanes, greeting.offers = 0, []offer{{name: "plain"}}
	var script channel
	whole := script.frame(kindHello, greeting.encode())
	whole = append(whole, script.frame(kindData, []byte("x"))...)
	whole = append(whole, script.frame(kindOutcome, new(outcome).encode())...)
	f.Add(append(whole, script.frame(kindReady, make([]byte, len(digest{})))...))
	f.Add(new(channel).frame(kindJoin, new(join).encode()))
	f.Add(new(channel).frame(kindDenial, (&denial{deniedRejected, "no"}).encode()))

	f.Fuzz(func(t *testing.T, input []byte) {
		open := func(dialler bool) *channel {
			ch := newChannel(t.Context(), scriptedSocket{input: bytes.NewReader(input)}, dialler)
			t.Cleanup(ch.close)
			return ch
		}
		place := l.handshakeSlots.tryEnter(nil)
		_ = l.answer(open(false), nil, place)
		place.leave()

		o, err := w.newOpening(open(true), nil)
		require.NoError(t, err)
		_ = o.asDialler()
		o.session.Close()
		require.Zero(t, plain.conns.Load())
	})
}
