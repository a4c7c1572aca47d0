package provider

import (
	"context"
	"errors"
	"sync"

	"github.com/tagwire/tagwire/hwio"
)

const transportName = "inproc"

// offered holds the listener's end of each new connection, by its link's secret,
// until the listener takes it.
var offered sync.Map

// Transport connects two workers of one process through queues in memory.
type Transport struct{}

// Name implements [hwio.Transport].
func (Transport) Name() string { return transportName }

// Open implements [hwio.Transport].
func (Transport) Open(hwio.Options) (hwio.Interface, error) { return iface{}, nil }

type iface struct{}

// Attributes ranks the transport below TCP, so it is used only on request.
func (iface) Attributes() hwio.Attributes { return hwio.Attributes{Rank: -1, Local: true} }

func (iface) Close() error { return nil }

func (iface) Connect(_ context.Context, link hwio.Link) (hwio.Conn, error) {
	if link.Dialler() {
		return offer(link)
	}
	return take(link)
}

func offer(link hwio.Link) (hwio.Conn, error) {
	mine, theirs := newPair()
	offered.Store(link.Secret(), theirs)
	defer offered.Delete(link.Secret())
	if err := link.Send([]byte("offered")); err != nil {
		return nil, err
	}
	if _, err := link.Recv(); err != nil {
		return nil, err
	}
	return mine, nil
}

func take(link hwio.Link) (hwio.Conn, error) {
	if _, err := link.Recv(); err != nil {
		return nil, err
	}
	mine, found := offered.LoadAndDelete(link.Secret())
	if !found {
		return nil, errors.New("the peer is in another process")
	}
	if err := link.Send([]byte("taken")); err != nil {
		return nil, err
	}
	return mine.(*conn), nil
}
