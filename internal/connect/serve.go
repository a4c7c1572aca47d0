package connect

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net"

	"github.com/tagwire/tagwire/hwio"
)

// handshake serves one accepted socket, which it owns.
func (l *Listener) handshake(ctx context.Context, socket net.Conn, place *place) {
	ctx, cancel := l.c.withDeadline(ctx)
	defer cancel()
	from := socket.RemoteAddr()
	if path, ok := l.Addr().(unixAddr); ok {
		from = path // the dialler's end has no name
	}

	ch := newChannel(ctx, socket, false)
	defer ch.close()
	if err := l.answer(ch, from, place); err != nil {
		level := slog.LevelWarn
		if errors.Is(err, hwio.ErrClosed) || !ch.gotPreamble && errors.Is(err, errHungUp) {
			level = slog.LevelDebug // a shutdown, or a check that the port is open
		}
		l.c.cfg.Logger.Log(ctx, level, "handshake failed", "listener", l.Addr().String(), "from", from.String(), "error", err)
		ch.deny(err)
	}
}

// answer opens a new session, or joins the socket to an existing one.
func (l *Listener) answer(ch *channel, from net.Addr, place *place) error {
	if err := ch.secure(l.c.tls); err != nil {
		return err
	}
	first, body, err := ch.recv()
	if err != nil {
		return err
	}
	place.greeted()
	if first == kindJoin {
		return l.c.serveJoin(ch, body)
	}
	if first != kindHello {
		return violation("got a message of kind %s in place of %s", first, kindHello)
	}
	o, err := l.c.newOpening(ch, from)
	if err != nil {
		return err
	}
	o.own.private = l.opts.Private
	if err = l.open(o, body, place); err != nil {
		o.session.Close()
	}
	return err
}

// open runs the listener's half of the handshake, from the dialler's hello.
func (l *Listener) open(o *opening, hello []byte, place *place) error {
	o.recogniseDial(hello)
	// Answering first lets the dialler name a mismatch in its own words.
	if err := o.ch.send(kindHello, o.own.encode()); err != nil {
		return err
	}
	if err := o.meet(hello); err != nil {
		return err
	}
	if err := o.choose(); err != nil {
		return err
	}
	if err := l.admit(o.session.Peer); err != nil {
		return err
	}
	// Before any join shows the session's id, with which a stranger could ask for its end proof.
	if o.session.Resumer != nil {
		l.c.sessions.remember(o.session)
	}
	if o.tcpLanes > 1 {
		if err := o.gatherLanes(place); err != nil {
			return err
		}
	}
	return l.complete(o)
}

// errRetired is worth another try, since the port may pass to a new worker.
var errRetired = &denial{deniedBusy, "the worker is shutting down"}

// complete lets the dial return, and hands the session over.
func (l *Listener) complete(o *opening) error {
	l.handOver.Lock()
	defer l.handOver.Unlock()
	if l.retired {
		return errRetired
	}
	if l.opts.Backlog != nil && !l.opts.Backlog() {
		return &denial{deniedBusy, "the accept queue is full"}
	}
	if err := checkRoom(o.ch.socket, o.descriptorsToStart()); err != nil {
		return err
	}
	endHash := sha256.Sum256(l.c.endProof(o.session.id))
	// The whole handshake fits a socket's buffer, so no peer can make this wait.
	if err := o.ch.send(kindReady, endHash[:]); err != nil {
		return err
	}
	if err := o.finish(); err != nil {
		return err
	}
	l.accept(o.session)
	return nil
}

// admit asks the user. A check that hangs keeps its handshake's place, which
// bounds their number, but cannot hold up Close.
func (l *Listener) admit(peer hwio.Peer) error {
	if l.opts.Admit == nil {
		return nil
	}
	verdict := make(chan error, 1)
	go func() { verdict <- l.check(peer) }()
	select {
	case err := <-verdict:
		return err
	case <-l.stopping:
		return hwio.ErrClosed
	}
}

// check runs the user's function. A peer that makes it panic, by having no
// certificate for instance, is rejected and takes nothing else down.
func (l *Listener) check(peer hwio.Peer) (verdict error) {
	defer func() {
		if r := recover(); r != nil {
			l.c.cfg.Logger.Error("admission check panicked", "peer", peer.String(), "panic", r)
			verdict = &denial{deniedRejected, "the admission check failed"}
		}
	}()
	if err := l.opts.Admit(peer); err != nil {
		return &denial{deniedRejected, reasonOf(err)}
	}
	return nil
}

// gatherLanes waits for the lanes after the first. They need handshake slots,
// so it gives up its own.
func (o *opening) gatherLanes(place *place) error {
	if err := checkRoomInCrowd(o.ch.socket, o.tcpLanes-1); err != nil {
		return err
	}
	g, err := o.c.sessions.gather(o.session, o.tcpLanes)
	if err != nil {
		return err
	}
	defer func() { o.session.Conns = o.c.sessions.collect(g) }()
	place.leave()

	if err := o.ch.send(kindAdmitted, nil); err != nil {
		return err
	}
	if _, err := o.ch.expect(kindJoined); err != nil {
		return err
	}
	select {
	case <-g.complete:
		return nil
	case err := <-g.failed:
		if isShortage(err) {
			return deniedShortage(err)
		}
		return err
	case <-o.ch.ctx.Done():
		return context.Cause(o.ch.ctx)
	}
}
