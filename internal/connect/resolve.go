package connect

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// minConnectTime is the least time that one of a name's several addresses gets.
const minConnectTime = 2 * time.Second

// sockets resolves a afresh, and connects to each of its addresses in turn. It
// yields at least once, and the caller owns each socket. Ctx must have a deadline.
func (c *Connector) sockets(ctx context.Context, a address, lane int) iter.Seq2[net.Conn, error] {
	return func(yield func(net.Conn, error) bool) {
		if a.isUnix() {
			yield(dialUnix(ctx, a.path))
			return
		}
		ips, err := c.resolve(ctx, a.host)
		if err != nil {
			yield(nil, err)
			return
		}
		deadline, _ := ctx.Deadline()
		for i, ip := range ips {
			// An address that swallows packets must leave time for the others.
			var share time.Duration
			if left := len(ips) - i; left > 1 {
				share = max(time.Until(deadline)/time.Duration(left), minConnectTime)
			}
			if !yield(c.dialTCP(ctx, netip.AddrPortFrom(ip.Unmap(), a.port), lane, share)) || ctx.Err() != nil {
				return
			}
		}
	}
}

func (c *Connector) resolve(ctx context.Context, host string) (ips []netip.Addr, err error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	if c.cfg.Resolve != nil {
		ips, err = c.cfg.Resolve(ctx, host)
	} else {
		ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
	if err == nil && len(ips) == 0 {
		err = fmt.Errorf("%s has no address", host)
	}
	return ips, err
}

func (c *Connector) dialTCP(ctx context.Context, remote netip.AddrPort, lane int, timeout time.Duration) (net.Conn, error) {
	dialer, err := dialerFor(c.interfaces, remote.Addr(), lane)
	if err != nil {
		return nil, err
	}
	dialer.Timeout = timeout
	return dialer.DialContext(ctx, "tcp", remote.String())
}

// dialUnix waits while the listener's backlog is full, as TCP does by itself.
func dialUnix(ctx context.Context, path string) (net.Conn, error) {
	for pause := (backoff{}); ; pause.sleep(ctx) {
		socket, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if !errors.Is(err, syscall.EAGAIN) {
			return socket, err
		}
	}
}
