package connect

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/internal/config"
)

// DialOptions are the settings of one Dial.
type DialOptions struct {
	// Wait retries, with back-off, until the listener exists and has room, or the
	// context ends.
	Wait bool
	// Via lists further addresses of the same worker. TCP lanes are dealt in turn
	// to the dialled address and to these, and by default there is one for each.
	Via []string
	// Private asks for a session that is private at both ends.
	Private bool
	// Start, if not nil, is the last step of each attempt. It owns the session,
	// whatever it returns. A peer that it loses counts as one that hung up.
	Start func(context.Context, *Session) error
}

// Dial opens a session with the worker that listens at addr.
func (c *Connector) Dial(ctx context.Context, addr string, opts DialOptions) (*Session, error) {
	routes, err := c.parseRoutes(addr, opts.Via)
	if err != nil {
		return nil, err
	}
	s, err := c.dial(ctx, routes, opts)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", routes[0], withContext(ctx, err))
	}
	return s, nil
}

func (c *Connector) parseRoutes(addr string, via []string) ([]address, error) {
	lanes := c.cfg.Lanes
	if lanes == 0 {
		lanes = config.MaxLanes
	}
	if len(via) >= lanes {
		return nil, fmt.Errorf("%d addresses for at most %d lanes: want no more addresses than lanes", len(via)+1, lanes)
	}
	var routes []address
	for _, text := range append([]string{addr}, via...) {
		route, err := parseRemote(text)
		if err != nil {
			return nil, err
		}
		routes = append(routes, route)
	}
	return routes, nil
}

// ContextError is ctx.Err as a dial sees it: a socket's timer can beat the context's.
func ContextError(ctx context.Context) error {
	ended := ctx.Err()
	if deadline, ok := ctx.Deadline(); ended == nil && ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ended
}

// withContext makes err match the error of a caller's context that has ended.
func withContext(ctx context.Context, err error) error {
	ended := ContextError(ctx)
	if ended == nil || errors.Is(err, ended) {
		return err
	}
	return fmt.Errorf("%w: %w", ended, err)
}

func (c *Connector) dial(ctx context.Context, routes []address, opts DialOptions) (*Session, error) {
	ctx, leave, err := c.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()

	var last error // of the last attempt that ran its course
	for pause := (backoff.Sleeper{}); ctx.Err() == nil; pause.Sleep(ctx) {
		s, err := c.dialOnce(ctx, routes, opts)
		if err == nil && opts.Start != nil {
			if err = opts.Start(ctx, s); errors.Is(err, hwio.ErrPeerLost) && !errors.Is(err, hwio.ErrProtocol) {
				err = transientError{err}
			}
		}
		if err == nil || ctx.Err() == nil && (!opts.Wait || !IsTransient(err)) {
			return s, err
		}
		if ctx.Err() == nil {
			last = err
		} else if last == nil && errors.Is(err, errUnanswered) && errors.Is(err, context.Cause(ctx)) {
			return nil, err
		}
	}
	if last != nil {
		return nil, fmt.Errorf("%w while waiting for the listener: %w", context.Cause(ctx), last)
	}
	return nil, context.Cause(ctx)
}

func (c *Connector) dialOnce(ctx context.Context, routes []address, opts DialOptions) (*Session, error) {
	ctx, cancel := c.withDeadline(ctx)
	defer cancel()

	var socket net.Conn
	var err error
	if opts.Wait && !routes[0].isUnix() {
		socket, err = c.connectEagerly(ctx, routes[0])
	} else {
		socket, err = c.connect(ctx, routes[0], 0)
	}
	if err != nil {
		return nil, transientError{err}
	}
	ch := newChannel(ctx, socket, true)
	defer ch.close()

	addr := socket.RemoteAddr()
	if routes[0].isUnix() {
		addr = unixAddr(routes[0].path)
	}
	o, err := c.newOpening(ch, addr)
	if err != nil {
		return nil, err
	}
	o.own.routes, o.own.private = len(routes), opts.Private
	o.session.routes, o.session.tls = routes, clientTLS(c.tls, routes[0])
	if err := o.asDialler(); err != nil {
		o.session.Close()
		return nil, ch.doubt(err)
	}
	return o.session, nil
}

// asDialler runs the dialler's half of the handshake.
func (o *opening) asDialler() error {
	defer o.announceDial()()
	if err := o.ch.secure(o.session.tls); err != nil {
		return err
	}
	if err := o.ch.send(kindHello, o.own.encode()); err != nil {
		return err
	}
	body, err := o.ch.expect(kindHello)
	if err != nil {
		return err
	}
	if err := o.meet(body); err != nil {
		return err
	}
	if err := o.choose(); err != nil {
		return err
	}
	if o.tcpLanes > 1 {
		if err := o.dialLanes(); err != nil {
			return err
		}
	}
	if body, err = o.ch.expect(kindReady); err != nil {
		return err
	}
	d := decoder{rest: body}
	d.fill(o.session.endHash[:])
	if err := d.end(kindReady); err != nil {
		return err
	}
	return o.finish()
}
