package perf

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/tagwire/tagwire"
)

// errBusy refuses a second client, whose traffic would spoil both results.
var errBusy = errors.New("busy with another client's measurement")

// Server answers clients' measurements, one at a time. It trusts no client: a
// request is held to the limits of a [Spec], and every wait has a deadline.
type Server struct {
	log      *slog.Logger
	control  *tagwire.Worker
	addr     string
	listener *tagwire.Listener // nil while a session has the address

	busy    sync.Mutex // held for the length of a measurement
	running sync.WaitGroup
}

// Listen returns a server that listens on addr, and logs each request.
func Listen(addr string, log *slog.Logger) (*Server, error) {
	control, err := newControlWorker()
	if err != nil {
		return nil, err
	}
	listener, err := control.Listen(addr)
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	if !strings.HasPrefix(addr, "unix:") {
		addr = listener.Addr().String()
	}
	return &Server{log: log, control: control, addr: addr, listener: listener}, nil
}

// Addr is the address to give a client.
func (v *Server) Addr() string { return v.addr }

// Serve answers clients until ctx ends, and then closes the server.
func (v *Server) Serve(ctx context.Context) error {
	defer v.control.Close()
	defer v.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		ep, err := v.listener.Accept(ctx)
		if err == nil {
			v.handle(ctx, ep)
			if v.listener == nil {
				v.listener, err = v.control.Listen(v.addr)
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// handle takes a client as far as the start of its measurement.
func (v *Server) handle(ctx context.Context, control *tagwire.Endpoint) {
	req, err := recvControl[request](ctx, control, controlTimeout)
	switch {
	case errors.Is(err, tagwire.ErrPeerClosed): // it only came to look
		hangUp(ctx, control)
		return
	case err != nil:
	case req.Version != controlVersion:
		err = fmt.Errorf("the client speaks perf version %d, and the server %d", req.Version, controlVersion)
	case !v.busy.TryLock():
		err = errBusy
	default:
		if err = v.start(ctx, control, req.Spec); err == nil {
			return
		}
		v.busy.Unlock()
	}
	v.conclude(ctx, control, usage{}, err)
}

// start admits a session, which then runs on a goroutine of its own.
func (v *Server) start(ctx context.Context, control *tagwire.Endpoint, spec Spec) error {
	s, err := newSession(ctx, spec, false)
	if err != nil {
		return err
	}
	v.log.Info("measuring", "client", control.Peer().String(), "test", s.Test, "size", s.Size, "transport", s.Transport)
	v.running.Go(func() {
		select {
		case <-control.Done():
			s.abort(errors.New("the client left"))
		case <-s.aborted:
		}
	})
	if err := s.abortOn(v.startSession(s, control)); err != nil {
		s.close()
		return err
	}
	v.running.Go(func() {
		used, err := s.run(func(int) error { return s.test.answer(s) })
		if err == nil {
			err = s.abortOn(s.await()) // until then the client may still be receiving
		}
		s.close()
		debug.FreeOSMemory()
		v.busy.Unlock()
		v.conclude(ctx, control, used, err)
	})
	return nil
}

// startSession lends the address to the session's worker, and accepts its endpoints.
func (v *Server) startSession(s *session, control *tagwire.Endpoint) error {
	err := v.listener.Close()
	v.listener = nil
	if err != nil {
		return err
	}
	listener, err := s.worker.Listen(v.addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	ticket := rand.Text()
	if err := sendControl(s.life, control, reply{Ticket: ticket}); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(s.life, grace)
	defer cancel()
	endpoints := make([]*tagwire.Endpoint, 1+s.Peers)
	for missing := len(endpoints); missing > 0; {
		ep, err := listener.Accept(ctx)
		if err != nil {
			return err
		}
		h, err := recvControl[hello](ctx, ep, controlTimeout)
		if err != nil || subtle.ConstantTimeCompare([]byte(h.Ticket), []byte(ticket)) == 0 {
			v.conclude(ctx, ep, usage{}, errBusy)
			continue
		}
		if h.Index < 0 || h.Index >= len(endpoints) || endpoints[h.Index] != nil {
			return fmt.Errorf("the client dialled endpoint %d twice, or without asking for it", h.Index)
		}
		endpoints[h.Index] = ep
		missing--
	}
	s.ep, s.peers = endpoints[0], endpoints[1:]
	return nil
}

// conclude gives a client its last reply.
func (v *Server) conclude(ctx context.Context, ep *tagwire.Endpoint, used usage, err error) {
	last := reply{Usage: used}
	if err != nil {
		last = failure(err)
		v.log.Warn("failed", "client", ep.Peer().String(), "error", last.Failure)
	}
	_ = sendControl(ctx, ep, last) // a client that has left needs no reply
	hangUp(ctx, ep)
}
