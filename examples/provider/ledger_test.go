package provider

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/hwio"
)

// jammed is Transport, whose lanes can be made to hold their frames and then break.
type jammed struct {
	Transport
	iface
	held, broken atomic.Bool
}

func (j *jammed) Open(hwio.Options) (hwio.Interface, error) { return j, nil }

func (j *jammed) Connect(ctx context.Context, link hwio.Link) (hwio.Conn, error) {
	c, err := j.iface.Connect(ctx, link)
	return jammedConn{c, j}, err
}

type jammedConn struct {
	hwio.Conn
	*jammed
}

func (c jammedConn) Close() error { return c.Conn.Close() }

func (c jammedConn) Poll(sink hwio.Sink) (bool, error) {
	switch {
	case c.broken.Load():
		return false, errors.New("broken on demand")
	case c.held.Load():
		return false, nil
	}
	return c.Conn.Poll(sink)
}

// audited is Ledger for those lanes. It counts the messages that it lists, and may
// spoil its answers.
type audited struct {
	Ledger
	listed atomic.Int64
	forges bool
}

func (a *audited) Capabilities(lane hwio.Conn) hwio.Capabilities {
	c, _ := lane.(jammedConn)
	return a.Ledger.Capabilities(c.Conn)
}

func (a *audited) TXToken(lane hwio.Conn) ([]byte, error) {
	return a.Ledger.TXToken(lane.(jammedConn).Conn)
}

func (a *audited) RXToken(lane hwio.Conn, tx []byte) ([]byte, error) {
	rx, err := a.Ledger.RXToken(lane.(jammedConn).Conn, tx)
	if err == nil && a.forges {
		rx[0] ^= 1
	}
	return rx, err
}

func (a *audited) Purge(lane hwio.Conn, rx []byte, undelivered func(hwio.Frame)) error {
	return a.Ledger.Purge(lane.(jammedConn).Conn, rx, func(f hwio.Frame) {
		if string(f.Payload) == "held" {
			a.listed.Add(1)
		}
		undelivered(f)
	})
}

// breakUnderMessages breaks a lane that holds the messages with tags 1 to 3.
func breakUnderMessages(t *testing.T, ledger *audited) (sender, receiver *tagwire.Endpoint) {
	lanes := new(jammed)
	register(t, hwio.RegisterTransport, hwio.Transport(lanes))
	register(t, hwio.RegisterProvider, hwio.Provider(ledger))
	_, a, b := connect(t, tagwire.WithTransports("inproc", "tcp"), tagwire.WithFailover(time.Minute))
	for _, pair := range [][2]*tagwire.Endpoint{{a, b}, {b, a}} { // so each has heard of the other's ledger
		require.NoError(t, pair[0].Send(t.Context(), 0, nil))
		_, err := pair[1].Recv(t.Context(), tagwire.Any(), nil)
		require.NoError(t, err)
	}
	lanes.held.Store(true)
	for tag := range uint64(3) {
		require.NoError(t, a.Send(t.Context(), 1+tag, []byte("held")))
	}
	lanes.broken.Store(true)
	return a, b
}

func TestFailoverReplaysWhatTheLedgerLists(t *testing.T) {
	ledger := new(audited)
	_, receiver := breakUnderMessages(t, ledger)
	for tag := range uint64(3) {
		info, err := receiver.Recv(t.Context(), tagwire.Any(), make([]byte, 4))
		require.NoError(t, err)
		assert.Equal(t, 1+tag, info.Tag)
	}
	assert.EqualValues(t, 3, ledger.listed.Load())
}

func TestForgedTokenLosesThePeer(t *testing.T) {
	a, b := breakUnderMessages(t, &audited{forges: true})
	<-a.Done()
	<-b.Done()
	require.ErrorIs(t, a.Err(), tagwire.ErrPeerLost)
	assert.ErrorContains(t, errors.Join(a.Err(), b.Err()), `provider "ledger": bad token`)
}
