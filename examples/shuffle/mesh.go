package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"

	"github.com/tagwire/tagwire"
)

// mesh connects every pair of ranks. All dial rank 0 and say where they listen.
// It sends each the whole directory, and each dials those below itself.
type mesh struct {
	worker *tagwire.Worker
	job
	endpoints []*tagwire.Endpoint // by rank
}

// hello is the first message on every endpoint, from its dialler.
type hello struct {
	Rank int
	Addr string
}

// lead is the part of rank 0.
func (m *mesh) lead(ctx context.Context, listening func(root string)) error {
	ln, err := m.worker.Listen(m.root)
	if err != nil {
		return err
	}
	defer ln.Close()
	listening(ln.Addr().String())
	directory, err := m.acceptHigher(ctx, ln)
	if err != nil {
		return err
	}
	for _, ep := range m.endpoints[1:] {
		if err := send(ctx, ep, tagDirectory, directory); err != nil {
			return err
		}
	}
	return nil
}

// join is the part of every other rank.
func (m *mesh) join(ctx context.Context) error {
	root, err := m.worker.Dial(ctx, m.root, tagwire.WaitForListener())
	if err != nil {
		return err
	}
	m.endpoints[0] = root

	// Listen on the address that reaches rank 0, which the others can reach too.
	host := "127.0.0.1"
	if local, ok := root.LocalAddr().(*net.TCPAddr); ok {
		host = local.AddrPort().Addr().Unmap().String()
	}
	ln, err := m.worker.Listen(net.JoinHostPort(host, "0"))
	if err != nil {
		return err
	}
	defer ln.Close()
	me := hello{m.rank, ln.Addr().String()}
	if err := send(ctx, root, tagHello, me); err != nil {
		return err
	}
	directory, err := receive[map[int]string](ctx, root, tagDirectory)
	if err != nil {
		return err
	}

	// A dial does not wait for Accept, so this order cannot deadlock.
	for lower := 1; lower < m.rank; lower++ {
		if m.endpoints[lower], err = m.worker.Dial(ctx, directory[lower]); err != nil {
			return err
		}
		if err := send(ctx, m.endpoints[lower], tagHello, me); err != nil {
			return err
		}
	}
	_, err = m.acceptHigher(ctx, ln)
	return err
}

// acceptHigher accepts each rank above this one, and returns their addresses.
func (m *mesh) acceptHigher(ctx context.Context, ln *tagwire.Listener) (map[int]string, error) {
	directory := map[int]string{}
	for range m.size - m.rank - 1 {
		ep, err := ln.Accept(ctx)
		if err != nil {
			return nil, err
		}
		h, err := receive[hello](ctx, ep, tagHello)
		if err != nil {
			return nil, err
		}
		if h.Rank <= m.rank || h.Rank >= m.size || m.endpoints[h.Rank] != nil {
			return nil, fmt.Errorf("%v claims rank %d, which is taken or out of range", ep, h.Rank)
		}
		m.endpoints[h.Rank], directory[h.Rank] = ep, h.Addr
	}
	return directory, nil
}

func send[T any](ctx context.Context, ep *tagwire.Endpoint, tag uint64, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return ep.Send(ctx, tag, data)
}

func receive[T any](ctx context.Context, ep *tagwire.Endpoint, tag uint64) (value T, err error) {
	m, err := ep.RecvMessage(ctx, tagwire.Exact(tag))
	if err != nil {
		return value, err
	}
	defer m.Release()
	err = json.Unmarshal(m.Data, &value)
	return value, err
}
