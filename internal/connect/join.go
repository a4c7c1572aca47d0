package connect

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
)

// A TCP lane joins a session, as it opens or to resume it, in four messages:
//
//	dialler                          listener
//	join(session, lane, nonce)  ->
//	                            <-   challenge(identity, nonce, proof)
//	proof                       ->
//	                            <-   ready
//
// Each proof covers its sender's role and both nonces, so it can be neither
// replayed nor reflected.

// Redial makes one new TCP lane for a live session that this side dialled with
// failover on. It tries once, by the address that the lane's index selects. The
// error matches ErrGone if the peer is another worker or has forgotten s,
// ErrNoListener if its port is closed, and hwio.ErrUnsupported if s cannot be
// resumed over TCP.
func (c *Connector) Redial(ctx context.Context, s *Session, lane int) (hwio.Conn, error) {
	switch {
	case !s.Dialled || s.Resumer == nil:
		return nil, fmt.Errorf("redial: %w: it needs a dialled session, with failover and TCP on both sides", hwio.ErrUnsupported)
	case lane < 0 || lane >= config.MaxLanes:
		return nil, fmt.Errorf("redial: lane %d: want 0 to %d", lane, config.MaxLanes-1)
	}
	inner, leave, err := c.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	inner, cancel := c.withDeadline(inner)
	defer cancel()

	conn, err := c.dialLane(inner, s, join{lane: lane, resume: true})
	if err != nil {
		return nil, fmt.Errorf("redial: %w", withContext(ctx, err))
	}
	return conn, nil
}

// dialLanes connects the lanes after the first, once the listener allows it.
func (o *opening) dialLanes() error {
	if _, err := o.ch.expect(kindAdmitted); err != nil {
		return err
	}
	s := o.session
	group, ctx := errgroup.WithContext(o.ch.ctx)
	for lane := 1; lane < o.tcpLanes; lane++ {
		group.Go(func() (err error) {
			s.Conns[lane], err = o.c.dialLane(ctx, s, join{lane: lane})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return o.ch.send(kindJoined, nil)
}

// dialLane makes a TCP lane.
func (c *Connector) dialLane(ctx context.Context, s *Session, request join) (conn hwio.Conn, err error) {
	err = c.dialJoin(ctx, s, request, func(ch *channel, _ digest) (err error) {
		conn, err = ch.intoLane()
		return err
	})
	return conn, err
}

// joined is what follows a join. Proof is the dialler's, which is never the same twice.
type joined func(ch *channel, proof digest) error

// dialJoin makes a join. A redial races the window, so it does not wait for a
// connection that hangs before it tries another.
func (c *Connector) dialJoin(ctx context.Context, s *Session, request join, then joined) error {
	try := func(ctx context.Context, win func() bool) error { return c.tryRoute(ctx, s, request, win, then) }
	if request.resume && !request.restore {
		return overlap(ctx, try)
	}
	return try(ctx, func() bool { return true })
}

// tryRoute tries each address of the lane's route, since a name may stand for
// several workers. The session is gone only if the peer says so, or all of them do.
func (c *Connector) tryRoute(ctx context.Context, s *Session, request join, win func() bool, then joined) error {
	route := s.routes[request.lane%len(s.routes)]
	var errs errorList
	for socket, err := range c.sockets(ctx, route, request.lane) {
		if err != nil {
			err = transientError{err}
		} else if err = s.joinOver(ctx, socket, request, win, then); err == nil || errors.Is(err, ErrForgotten) {
			return err
		}
		if !errors.Is(err, ErrGone) {
			errs = append(errs, err)
		}
	}
	var err error = errs
	switch {
	case ctx.Err() != nil && (errors.Is(err, errUnanswered) || !request.resume && IsTransient(err)):
		err = withContext(ctx, err)
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case len(errs) == 0 && request.resume:
		err = ErrGone
	case len(errs) == 0:
		err = errors.New("the address leads to another worker")
	case request.resume && !slices.ContainsFunc(errs, mayHaveListener):
		err = fmt.Errorf("%w: %w", ErrNoListener, errs)
	}
	return fmt.Errorf("lane %d to %s: %w", request.lane, route, err)
}

// mayHaveListener reports whether an address that gave err could still be served.
func mayHaveListener(err error) bool {
	return !isRefused(err) && !errors.Is(err, errSelfConnect) && !errors.Is(err, fs.ErrNotExist)
}

// joinOver runs the dialler's half of a join. It owns socket.
func (s *Session) joinOver(ctx context.Context, socket net.Conn, request join, win func() bool, then joined) error {
	ch := newChannel(ctx, socket, true)
	defer ch.close()
	if err := ch.secure(s.tls); err != nil {
		return ch.doubt(err)
	}
	request.session, request.nonce = s.id, newLineNonce()
	if err := ch.send(kindJoin, request.encode()); err != nil {
		return err
	}
	k, body, err := ch.recv()
	switch {
	case err != nil:
		return ch.doubt(err)
	case k == kindGone && sha256.Sum256(body) == s.endHash:
		win() // the other attempts have nothing to wait for
		return ErrForgotten
	case k == kindGone:
		return ErrGone
	case k != kindChallenge:
		return violation("got a message of kind %s in place of %s", k, kindChallenge)
	}
	var reply challenge
	if err := reply.decode(body); err != nil {
		return err
	}
	own, listener, err := s.proofs(ch, &request, reply.nonce)
	switch {
	case err != nil:
		return err
	case reply.id != s.Peer.ID:
		return ErrGone
	case !hmac.Equal(reply.proof[:], listener[:]):
		return violation("the listener does not know the session's secret")
	case !win(): // a second proof would displace the winner's connection
		return context.Canceled
	}
	if err := ch.send(kindProof, own[:]); err != nil {
		return err
	}
	if _, err := ch.expect(kindReady); err != nil {
		return err
	}
	return then(ch, own)
}

// serveJoin runs the listener's half of a join.
func (c *Connector) serveJoin(ch *channel, body []byte) error {
	var request join
	if err := request.decode(body); err != nil {
		return err
	}
	s := c.sessions.find(&request)
	if s == nil {
		if request.resume { // or the session may be live
			_ = ch.send(kindGone, c.endProof(request.session)) // the denial fails too
		}
		return errNoSession
	}
	proof, err := c.demandProof(ch, s, &request)
	if err != nil {
		return err
	}
	var handler func(hwio.Conn, int)
	if request.resume {
		if handler, err = s.awaitHandler(ch.ctx); err != nil {
			return err
		}
	}
	if err := checkRoomInCrowd(ch.socket, 1); err != nil {
		return err
	}
	if err := ch.send(kindReady, nil); err != nil {
		return err
	}
	if request.restore {
		return c.serveRestore(ch, s, request.lane, proof)
	}
	conn, err := ch.intoLane()
	switch {
	case err != nil:
		// The dialler counts this lane as joined, so only the session's socket can tell it.
		c.sessions.fail(s, err)
		return err
	case request.resume:
		handler(conn, request.lane)
	case !c.sessions.add(s, conn, request.lane):
		return errors.Join(fmt.Errorf("lane %d joined a session that was not waiting for it", request.lane), conn.Close())
	}
	return nil
}

// endProof shows that this worker has forgotten a session, whose secret can then prove
// nothing. The dialler gets its hash as the session opens, and nobody sees it until the end.
func (c *Connector) endProof(session digest) []byte {
	endProof := c.key.derive("gone", session[:])
	return endProof[:]
}

// demandProof returns the dialler's.
func (c *Connector) demandProof(ch *channel, s *Session, request *join) (digest, error) {
	reply := challenge{id: c.id, nonce: newNonce()}
	dialler, own, err := s.proofs(ch, request, reply.nonce)
	if err != nil {
		return dialler, err
	}
	reply.proof = own
	if err := ch.send(kindChallenge, reply.encode()); err != nil {
		return dialler, err
	}
	proof, err := ch.expect(kindProof)
	if err == nil && !hmac.Equal(proof, dialler[:]) {
		err = violation("the dialler does not know the session's secret")
	}
	return dialler, err
}

// proofs returns what each side of this join must show.
func (s *Session) proofs(ch *channel, request *join, reply nonce) (dialler, listener digest, err error) {
	binding, err := ch.binding()
	parts := [][]byte{request.encode(), reply[:], binding}
	return s.secret.derive("dialler", parts...), s.secret.derive("listener", parts...), err
}
