package main

import (
	"bufio"
	"context"
	"io"
	"net"

	"github.com/tagwire/tagwire/internal/perf"
)

const (
	// connBuffer is the size of the buffers that batch a stream of small messages.
	connBuffer = 64 << 10
	// unixSendBuffer is asked for on a Unix socket, whose buffer does not grow by
	// itself as TCP's does.
	unixSendBuffer = 4 << 20
)

// batchingPipe holds what is sent until its buffer fills or it has to receive.
type batchingPipe struct {
	perf.ConnPipe
	w *bufio.Writer
}

func (p batchingPipe) Send(data []byte) error {
	_, err := p.w.Write(data)
	return err
}

func (p batchingPipe) Recv(buf []byte) ([]byte, error) {
	if err := p.w.Flush(); err != nil {
		return nil, err
	}
	return p.ConnPipe.Recv(buf)
}

// readAheadPipe is the other end of a batchingPipe.
type readAheadPipe struct {
	perf.ConnPipe
	r *bufio.Reader
}

func (p readAheadPipe) Recv(buf []byte) ([]byte, error) {
	_, err := io.ReadFull(p.r, buf)
	return buf, err
}

func batched(spec perf.Spec) bool { return oneWay(spec) && spec.Size < connBuffer }

func listenConn(_ context.Context, network, addr string, spec perf.Spec, answer func(perf.Pipe)) (net.Addr, error) {
	listener, err := net.Listen(network, addr)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return // the client's dial or first read reports it
			}
			var pipe perf.Pipe = perf.ConnPipe{Conn: widen(conn)}
			if batched(spec) {
				pipe = readAheadPipe{perf.ConnPipe{Conn: conn}, bufio.NewReaderSize(conn, connBuffer)}
			}
			go answer(pipe)
		}
	}()
	return listener.Addr(), nil
}

func dialConn(ctx context.Context, network, addr string, spec perf.Spec) (perf.Pipe, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	pipe := perf.ConnPipe{Conn: widen(conn)}
	if batched(spec) {
		return batchingPipe{pipe, bufio.NewWriterSize(conn, connBuffer)}, nil
	}
	return pipe, nil
}

func widen(conn net.Conn) net.Conn {
	if unix, ok := conn.(*net.UnixConn); ok {
		_ = unix.SetWriteBuffer(unixSendBuffer) // the kernel grants what it allows
	}
	return conn
}
