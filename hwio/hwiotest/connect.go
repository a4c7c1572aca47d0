package hwiotest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tagwire/tagwire/hwio"
)

// linkBacklog is how many messages a side may send ahead of the other's Recv.
const linkBacklog = 16

// Connect opens transport twice and connects the two interfaces, a as the
// dialler, over a link whose socket is on 127.0.0.1. The caller closes both
// connections before the test's cleanup closes the interfaces; [Run] does so.
// A nil logger discards.
func Connect(t *testing.T, transport hwio.Transport, opts hwio.Options) (a, b hwio.Conn) {
	t.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	var interfaces [2]hwio.Interface
	for i := range interfaces {
		iface, err := transport.Open(opts)
		require.NoError(t, err, "open %s", transport.Name())
		t.Cleanup(func() { assert.NoError(t, iface.Close()) })
		interfaces[i] = iface
	}

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var conns [2]hwio.Conn
	for i, link := range newLinks(ctx, t) {
		group.Go(func() error {
			conn, err := interfaces[i].Connect(ctx, link)
			if err == nil {
				conns[i] = conn
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		for _, conn := range conns {
			if conn != nil {
				assert.NoError(t, conn.Close())
			}
		}
		t.Fatalf("connect %s: %v", transport.Name(), err)
	}
	return conns[0], conns[1]
}

// link is an [hwio.Link] within one process. It fails once either side has.
type link struct {
	ctx     context.Context
	dialler bool
	secret  [32]byte
	socket  net.Conn
	in      <-chan []byte
	out     chan<- []byte
}

func newLinks(ctx context.Context, t *testing.T) [2]*link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dialled.Close()) })
	accepted, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, accepted.Close()) })

	var secret [32]byte
	_, _ = rand.Read(secret[:]) // never fails
	there, back := make(chan []byte, linkBacklog), make(chan []byte, linkBacklog)
	return [2]*link{
		{ctx: ctx, dialler: true, secret: secret, socket: dialled, in: back, out: there},
		{ctx: ctx, secret: secret, socket: accepted, in: there, out: back},
	}
}

func (l *link) Dialler() bool    { return l.dialler }
func (l *link) Lane() int        { return 0 }
func (l *link) Secret() [32]byte { return l.secret }
func (l *link) Socket() net.Conn { return l.socket }

func (l *link) Send(message []byte) error {
	if len(message) > hwio.MaxLinkMessage {
		return fmt.Errorf("%w: a link message of %d bytes, above the limit of %d", hwio.ErrTooLarge, len(message), hwio.MaxLinkMessage)
	}
	select {
	case l.out <- bytes.Clone(message):
		return nil
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	}
}

func (l *link) Recv() ([]byte, error) {
	select {
	case message := <-l.in:
		return message, nil
	case <-l.ctx.Done():
		return nil, context.Cause(l.ctx)
	}
}
