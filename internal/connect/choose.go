package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/cpus"
	"github.com/tagwire/tagwire/internal/printable"
)

// choose tries transports in the dialler's order until one connects. Both sides
// run it on the same two hellos, so they take the same steps. For TCP it leaves
// the session's Conns to be filled in.
func (o *opening) choose() error {
	s, chosen, tried := o.session, "", false
	for _, name := range o.candidates() {
		reason := o.obstacle(name)
		switch {
		case reason != "":
		case chosen != "":
			reason = chosen + " was preferred"
		case name == tcpName:
			o.tcpLanes = cmp.Or(o.dialler.lanes, max(o.listener.lanes, o.dialler.routes, 1))
			s.Conns = make([]hwio.Conn, o.tcpLanes)
		default:
			tried = true
			var err error
			if reason, err = o.connectTransport(name); err != nil {
				return fmt.Errorf("connecting %s: %w", name, err)
			}
		}
		if reason == "" {
			chosen = name
		} else {
			s.Refused = append(s.Refused, hwio.Refusal{Transport: name, Reason: reason})
		}
	}
	if chosen != "" {
		return nil
	}
	if tried && o.ch.dialler {
		// A transport also fails when its listener closes. One that is still there sends a denial.
		if _, _, err := o.ch.recv(); errors.Is(err, errHungUp) {
			return err
		}
	}
	var reasons []string
	for _, r := range s.Refused {
		reasons = append(reasons, r.Transport+": "+r.Reason)
	}
	err := fmt.Errorf("%w: no transport in common (%s)", hwio.ErrUnsupported, strings.Join(reasons, "; "))
	if o.shortage != nil {
		return transientError{err}
	}
	return err
}

// isLastResort reports whether nothing is worth trying after that transport.
func (o *opening) isLastResort(name string) bool {
	names := o.candidates()
	return !slices.ContainsFunc(names[slices.Index(names, name)+1:], func(later string) bool { return o.obstacle(later) == "" })
}

// candidates lists the transports that either side knows, the dialler's first.
func (o *opening) candidates() []string {
	var names []string
	for _, offer := range slices.Concat(o.dialler.offers, o.listener.offers) {
		if !slices.Contains(names, offer.name) {
			names = append(names, offer.name)
		}
	}
	return names
}

// obstacle says why a transport is not worth trying, if it is not.
func (o *opening) obstacle(name string) string {
	const unknown = "not built into the program"
	own, ownKnows := o.own.offer(name)
	peer, peerKnows := o.peer.offer(name)
	switch {
	case !ownKnows:
		return unknown
	case own.obstacle != "":
		return own.obstacle
	case !peerKnows:
		return atPeer(unknown)
	case peer.obstacle != "":
		return atPeer(peer.obstacle)
	}
	return ""
}

func atPeer(reason string) string { return "at the peer: " + reason }

// connectTransport connects every lane of a registered transport, or none and
// says why. An error means that the handshake cannot go on.
func (o *opening) connectTransport(name string) (refusal string, err error) {
	s := o.session
	t := o.c.transports[slices.IndexFunc(o.own.offers, func(f offer) bool { return f.name == name })]
	lanes := cmp.Or(o.dialler.lanes, o.listener.lanes)
	for lane := range max(lanes, 1) {
		result, err := o.connectLane(t, lane, s.secret.derive("link", []byte{byte(lane)}, []byte(t.name)))
		if result.conn != nil {
			s.Conns = append(s.Conns, result.conn)
		}
		if err != nil || result.refusal != "" {
			closeConns(s.Conns)
			s.Conns = nil
			return result.refusal, err
		}
		if lane == 0 && result.lends {
			s.Readers = cmp.Or(lanes, min(2, cpus.Count(), runtime.GOMAXPROCS(0))) - 1
			break
		}
	}
	if r, ok := s.Resumer.(tcpResumer); ok {
		s.Restorer, s.transport = r, t
	}
	s.Peer.Local = s.Peer.Local || t.attrs.Local
	if neighbour, ok := s.Conns[0].(hwio.Neighbour); ok {
		s.setCredentials(neighbour.Credentials())
	}
	return "", nil
}

// attempt is how connecting one lane went, on both sides together.
type attempt struct {
	conn    hwio.Conn // this side's, even if it or the peer's was refused
	lends   bool
	refusal string // empty if both connected
}

func (o *opening) connectLane(t transport, lane int, secret digest) (attempt, error) {
	// A transport that hangs must leave time for the next.
	patience := o.c.timeout / 2
	ctx, cancel := context.WithTimeoutCause(o.ch.ctx, patience, fmt.Errorf("did not connect within %v", patience))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	l := &link{
		ch: o.ch, socket: o.ch.socket, lane: lane, ctx: ctx,
		secret: secret,
		inbox:  make(chan parcel, linkAhead),
	}
	go l.pump(stop) // joined by finish

	var own outcome
	conn, err := t.iface.Connect(ctx, l.lend())
	if err != nil {
		conn, own = nil, failure(ctx, err)
	} else if limit := conn.Caps().MaxPayload; limit < hwio.MinPayload {
		own.failed = true
		own.reason = fmt.Sprintf("its Caps.MaxPayload is %d bytes, and must be at least %d (hwio.MinPayload)", limit, hwio.MinPayload)
	} else {
		_, own.lender = conn.(hwio.Lender)
	}
	if isShortage(err) {
		o.shortage = err
	}
	stop(hwio.ErrClosed)
	if conn == nil && o.shortage != nil && !o.ch.dialler && o.dialler != nil && o.isLastResort(printable.Of(t.name)) {
		// An outcome would tell the dialler that trying again is useless.
		d := deniedShortage(o.shortage)
		_ = l.finish(kindDenial, d.encode()) // the handshake ends either way
		return attempt{}, d
	}
	err = l.finish(kindOutcome, own.encode())

	result := attempt{conn: conn, lends: own.lender && l.peer.lender, refusal: own.reason}
	switch theirs := l.peer.reason; {
	case !l.peer.failed:
	case own.reason == "":
		result.refusal = atPeer(cmp.Or(theirs, "failed"))
	case theirs != "" && theirs != own.reason:
		result.refusal += "; " + atPeer(theirs)
	}
	return result, err
}

// failure is the outcome of a Connect that returned err.
func failure(ctx context.Context, err error) outcome {
	cause := context.Cause(ctx)
	switch {
	case errors.Is(cause, errPeerGaveUp):
		return outcome{failed: true} // the peer's reason is the real one
	case cause != nil:
		err = cause
	}
	return outcome{failed: true, reason: reasonOf(err)}
}
