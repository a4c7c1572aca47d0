package connect

import (
	"context"
	"errors"
	"iter"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/internal/tcp"
)

// minConnectTime is the least time that one of a name's several addresses gets.
const minConnectTime = 2 * time.Second

// connect resolves a afresh, and returns a socket to whichever of its addresses
// net.Dialer reaches first.
func (c *Connector) connect(ctx context.Context, a address, lane int) (net.Conn, error) {
	if a.isUnix() {
		return c.dialUnix(ctx, a.path)
	}
	if c.cfg.Resolve != nil && a.isName() {
		ips, err := c.cfg.Resolve(ctx, a.host)
		if err != nil {
			return nil, err
		}
		a.host = ips[0].String()
	}
	dialer := net.Dialer{
		Resolver: c.resolver,
		Control: func(network, remote string, raw syscall.RawConn) error {
			if err := errors.Join(raw.Control(yieldPort), tuneIfLoopback(network, remote, raw)); err != nil {
				return err
			}
			return leaveBy(c.interfaces, raw, remote, lane)
		},
	}
	socket, err := dialer.DialContext(ctx, "tcp", a.String())
	if err != nil {
		return nil, err
	}
	// Package net tries only twice to get away from this.
	if remote := socket.RemoteAddr(); remote.String() == socket.LocalAddr().String() {
		_ = socket.Close()
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: remote, Err: errSelfConnect}
	}
	_ = socket.(*net.TCPConn).SetLinger(-1) // undoes yieldPort's, and fails only once reset
	return socket, nil
}

// tuneIfLoopback prepares a socket that is about to connect to address, or to listen there.
func tuneIfLoopback(_, address string, raw syscall.RawConn) error {
	if at, _ := netip.ParseAddrPort(address); at.Addr().IsLoopback() { // a wildcard may not parse
		return raw.Control(tcp.StayLocal)
	}
	return nil
}

// connectEagerly is connect for a dial that waits. An address that swallows packets
// holds an attempt open long after the others have refused, so further attempts
// start beside it, to notice the listener when it comes.
func (c *Connector) connectEagerly(ctx context.Context, a address) (socket net.Conn, err error) {
	err = overlap(ctx, func(ctx context.Context, win func() bool) error {
		own, err := c.connect(ctx, a, 0)
		if err != nil {
			return err
		}
		if !win() {
			return own.Close()
		}
		socket = own
		return nil
	})
	return socket, err
}

// sockets yields the result of connect, and then tries each other address of a
// name in turn. The caller owns each socket. Ctx must have a deadline.
func (c *Connector) sockets(ctx context.Context, a address, lane int) iter.Seq2[net.Conn, error] {
	return func(yield func(net.Conn, error) bool) {
		socket, err := c.connect(ctx, a, lane)
		tried := remoteOf(socket, err)
		if !yield(socket, err) || !a.isName() || !tried.IsValid() || ctx.Err() != nil {
			return
		}
		ips, err := c.lookUp(ctx, a.host)
		if err != nil {
			yield(nil, err)
			return
		}
		ips = slices.DeleteFunc(slices.Clone(ips), func(ip netip.Addr) bool { return ip.Unmap() == tried })
		deadline, _ := ctx.Deadline()
		for i, ip := range ips {
			// An address that swallows packets must leave time for the others.
			share, cancel := context.WithTimeout(ctx, max(time.Until(deadline)/time.Duration(len(ips)-i), minConnectTime))
			socket, err := c.connect(share, address{host: ip.Unmap().String(), port: a.port}, lane)
			cancel()
			if !yield(socket, err) || ctx.Err() != nil {
				return
			}
		}
	}
}

// remoteOf returns the IP address that a result of connect is about, if any.
func remoteOf(socket net.Conn, err error) netip.Addr {
	var remote net.Addr
	if err == nil {
		remote = socket.RemoteAddr()
	} else if failed, ok := errors.AsType[*net.OpError](err); ok {
		remote = failed.Addr
	}
	if tcp, ok := remote.(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr().Unmap()
	}
	return netip.Addr{}
}

func (c *Connector) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if c.cfg.Resolve != nil {
		return c.cfg.Resolve(ctx, host)
	}
	return c.resolver.LookupNetIP(ctx, "ip", host)
}

// dialUnix waits while the listener's backlog is full, as TCP does by itself.
func (c *Connector) dialUnix(ctx context.Context, path string) (net.Conn, error) {
	var dialer net.Dialer
	if c.cfg.FailoverWindow > 0 {
		dialer.Control = func(_, _ string, raw syscall.RawConn) error { return raw.Control(nameSocket) }
	}
	for pause := (backoff.Sleeper{}); ; pause.Sleep(ctx) {
		socket, err := dialer.DialContext(ctx, "unix", path)
		if !errors.Is(err, syscall.EAGAIN) {
			return socket, err
		}
	}
}
