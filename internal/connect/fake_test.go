package connect

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// fake is a transport whose connections carry nothing.
type fake struct {
	name    string
	attrs   hwio.Attributes
	openErr error
	lends   bool
	caps    func(hwio.Link) hwio.Caps              // nil gives the least that is allowed
	connect func(context.Context, hwio.Link) error // nil succeeds at once

	interfaces, conns atomic.Int32 // now open
}

// register must come before the workers, so that its check runs after they close.
func register(t testing.TB, f *fake) *fake {
	remove, err := hwio.RegisterTransport(f)
	require.NoError(t, err)
	t.Cleanup(func() {
		remove()
		assert.Zero(t, f.interfaces.Load(), "interfaces left open")
		assert.Zero(t, f.conns.Load(), "connections left open")
	})
	return f
}

func (f *fake) Name() string                { return f.name }
func (f *fake) Attributes() hwio.Attributes { return f.attrs }
func (f *fake) Close() error                { f.interfaces.Add(-1); return nil }

func (f *fake) Open(hwio.Options) (hwio.Interface, error) {
	if f.openErr != nil {
		return nil, f.openErr
	}
	f.interfaces.Add(1)
	return f, nil
}

func (f *fake) Connect(ctx context.Context, link hwio.Link) (hwio.Conn, error) {
	if f.connect != nil {
		if err := f.connect(ctx, link); err != nil {
			return nil, err
		}
	}
	f.conns.Add(1)
	conn := &fakeConn{owner: f, lane: link.Lane(), secret: link.Secret(), caps: hwio.Caps{Transport: f.name, MaxPayload: hwio.MinPayload}}
	if f.caps != nil {
		conn.caps = f.caps(link)
	}
	if f.lends {
		return fakeLender{fakeConn: conn}, nil
	}
	return conn, nil
}

type fakeConn struct {
	hwio.Conn
	owner  *fake
	lane   int
	secret [32]byte
	caps   hwio.Caps
}

func (c *fakeConn) Caps() hwio.Caps { return c.caps }
func (c *fakeConn) Close() error    { c.owner.conns.Add(-1); return nil }

type fakeLender struct {
	*fakeConn
	hwio.Lender
}

type fakeDomain struct {
	hwio.Domain
	id int
}

func transportOf(s *Session) string { return s.Conns[0].Caps().Transport }

func refusalOf(s *Session, transport string) string {
	for _, r := range s.Refused {
		if r.Transport == transport {
			return r.Reason
		}
	}
	return ""
}
