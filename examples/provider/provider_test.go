package provider

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/hwiotest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTransportConforms(t *testing.T) {
	hwiotest.Run(t, func(t *testing.T) (a, b hwio.Conn) {
		return hwiotest.Connect(t, Transport{}, hwio.Options{})
	})
}

// register adds a plug-in until the test ends.
func register[T any](t *testing.T, add func(T) (func(), error), plugIn T) {
	remove, err := add(plugIn)
	require.NoError(t, err)
	t.Cleanup(remove)
}

// connect has a new worker dial another, the target.
func connect(t *testing.T, opts ...tagwire.Option) (target *tagwire.Worker, dialled, accepted *tagwire.Endpoint) {
	newWorker := func() *tagwire.Worker {
		w, err := tagwire.NewWorker(opts...)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, w.Close()) })
		return w
	}
	target = newWorker()
	ln, err := target.Listen("127.0.0.1:0")
	require.NoError(t, err)
	dialled, err = newWorker().Dial(t.Context(), ln.Addr().String())
	require.NoError(t, err)
	accepted, err = ln.Accept(t.Context())
	require.NoError(t, err)
	require.Equal(t, "inproc", dialled.Lanes()[0].Transport)
	return target, dialled, accepted
}

func TestCoalescerReplacesTheScatterPut(t *testing.T) {
	register(t, hwio.RegisterTransport, hwio.Transport(Transport{}))
	ctx := t.Context()
	target, ep, _ := connect(t, tagwire.WithTransports("inproc"))

	const size = 1000
	region, err := target.Register(make([]byte, size), tagwire.ReadWrite)
	require.NoError(t, err)

	// putBytes writes the region a byte to a span, and returns what that took on the wire.
	putBytes := func(seed int) (sent uint64) {
		var spans []tagwire.Span
		want := make([]byte, size)
		for i := range want {
			want[i] = byte(seed + i)
			spans = append(spans, tagwire.Span{Key: region.Key(), Offset: i, Data: []byte{want[i]}})
		}
		before := ep.Stats().Lanes[0].BytesSent
		require.NoError(t, ep.PutBatch(ctx, spans))
		sent = ep.Stats().Lanes[0].BytesSent - before

		got := make([]byte, size)
		require.NoError(t, ep.Get(ctx, region.Key(), 0, got))
		require.Equal(t, want, got)
		return sent
	}

	builtIn := putBytes(1)
	removeProvider, err := hwio.RegisterProvider(Coalescer{})
	require.NoError(t, err)
	coalesced := putBytes(2)
	removeProvider()

	assert.Less(t, coalesced, uint64(size+100))
	assert.Greater(t, builtIn, 2*coalesced)
	assert.InDelta(t, builtIn, putBytes(3), 100, "without the provider, the built-in path is back")
}
