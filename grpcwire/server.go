package grpcwire

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/tagwire/tagwire"
)

// Server serves gRPC services to the clients that [NewClient] makes. Every method is safe
// from any goroutine.
type Server struct {
	// These never change.
	worker            *tagwire.Worker
	options           serverOptions
	codec             codec // for a client that names none
	unaryInterceptor  grpc.UnaryServerInterceptor
	streamInterceptor grpc.StreamServerInterceptor
	stopped           chan struct{} // closed once Stop or GracefulStop is over
	markStopped       func()
	maxHeld           int64 // see heldShare

	running sync.WaitGroup // loops of Accept, and sessions
	held    atomic.Int64   // bytes, by the calls in serveCall

	mu        sync.Mutex
	services  map[string]grpc.ServiceInfo
	methods   map[string]*method // by full name; read without the lock once serving
	listeners map[*tagwire.Listener]struct{}
	sessions  map[*session]struct{}
	serving   bool
	stopping  bool
}

var _ grpc.ServiceRegistrar = (*Server)(nil)

var errStopped = errors.New("the gRPC server has stopped")

// NewServer returns a server with no services, for listeners of w. It does not own w, which
// is best closed after the server has stopped.
func NewServer(w *tagwire.Worker, opts ...ServerOption) *Server {
	s := &Server{
		worker:    w,
		maxHeld:   int64(w.Stats().Budget / heldShare),
		options:   serverOptions{maxRecv: defaultMaxRecv, maxSend: defaultMaxSend},
		codec:     defaultCodec(),
		stopped:   make(chan struct{}),
		services:  make(map[string]grpc.ServiceInfo),
		methods:   make(map[string]*method),
		listeners: make(map[*tagwire.Listener]struct{}),
		sessions:  make(map[*session]struct{}),
	}
	s.markStopped = sync.OnceFunc(func() { close(s.stopped) })
	for _, opt := range opts {
		opt(&s.options)
	}
	s.unaryInterceptor, s.streamInterceptor = chainUnaryServer(s.options.unary), chainStreamServer(s.options.stream)
	return s
}

// Serve accepts clients at ln, and closes ln before it returns. It returns nil once Stop
// or GracefulStop is over, and an error if ln or its worker is closed first.
//
// A peer that dials ln without [tagwire.Private] is no gRPC client. It is accepted, and left
// to the worker's own receives and handlers.
func (s *Server) Serve(ln *tagwire.Listener) error {
	if s.worker == nil || ln == nil {
		return errors.New("grpcwire: Serve: the worker or the listener is nil")
	}
	defer ln.Close()
	if !s.addListener(ln) {
		return grpc.ErrServerStopped
	}
	for {
		ep, err := ln.Accept(context.Background())
		switch {
		case err == nil && ep.Private():
			s.startSession(ep)
		case err == nil:
		case s.removeListener(ln):
			<-s.stopped
			return nil
		default:
			return err
		}
	}
}

// Stop closes the listeners and ends every connection. Running RPCs fail with Unavailable,
// and their contexts end. It does not wait for their handlers.
func (s *Server) Stop() {
	defer s.markStopped()
	var aborting sync.WaitGroup
	for _, session := range s.stopAccepting() {
		aborting.Go(session.abort)
	}
	aborting.Wait()
}

// GracefulStop closes the listeners, refuses new RPCs, and waits for the running ones. A
// client takes a refused RPC to the next server at the address. Stop cuts the wait short.
func (s *Server) GracefulStop() {
	defer s.markStopped()
	for _, session := range s.stopAccepting() {
		session.drain()
	}
	s.running.Wait()
}

func (s *Server) addListener(ln *tagwire.Listener) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		return false
	}
	s.serving = true
	s.listeners[ln] = struct{}{}
	s.running.Add(1)
	return true
}

func (s *Server) removeListener(ln *tagwire.Listener) (stopping bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.listeners, ln)
	s.running.Done()
	return s.stopping
}

func (s *Server) startSession(ep *tagwire.Endpoint) {
	session := newSession(s, ep)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		session.drain()
	}
	s.sessions[session] = struct{}{}
	s.running.Go(func() {
		session.run()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sessions, session)
	})
}

// stopAccepting closes the listeners, and returns the sessions that may have RPCs.
func (s *Server) stopAccepting() []*session {
	s.mu.Lock()
	s.stopping = true
	listeners, sessions := slices.Collect(maps.Keys(s.listeners)), slices.Collect(maps.Keys(s.sessions))
	s.mu.Unlock()
	for _, ln := range listeners {
		_ = ln.Close() // one that fails to close takes no more peers either
	}
	return sessions
}
