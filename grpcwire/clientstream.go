package grpcwire

import (
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// clientStream is the grpc.ClientStream of an RPC that a stream carries.
type clientStream struct {
	// These do not change once it is open.
	clientStreams, serverStreams bool
	number                       uint64
	ctx                          context.Context // ends when the RPC does
	cancel                       context.CancelFunc
	stopWatching                 func() bool // the client's Close

	out       frameWriter
	sendEnded bool // the goroutine that sends owns it

	reading   sync.Mutex // held while a frame is read, so that finish finds in between two
	source    remainder  // of in
	in        frameReader
	exhausted bool // in has no further frame

	first    sync.Once // reads the first frame, for Header or RecvMsg
	received bool      // after that, the goroutine that receives owns it; a message has come
	recvErr  error     // and this, which follows the last one

	finishing sync.Once
	result    error // a status, or io.EOF; set by finishing

	mu            sync.Mutex
	rpc           clientRPC // whose header and trailer are written under both locks
	serverEnded   bool
	stopFinishing func() bool
}

var (
	errSendEnded = status.Error(codes.Internal, "SendMsg called after CloseSend")
	errCutOff    = errors.New("the server closed the stream without a status")
)

func (cs *clientStream) Context() context.Context { return cs.ctx }

// Header returns nil if the RPC has ended without one. RecvMsg then says why.
func (cs *clientStream) Header() (metadata.MD, error) {
	cs.first.Do(cs.readHeader)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.rpc.copyHeader(), nil
}

func (cs *clientStream) Trailer() metadata.MD {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.rpc.trailer.Copy()
}

func (cs *clientStream) CloseSend() error {
	if !cs.sendEnded && cs.ctx.Err() == nil { // or the server might take a cancellation for an end
		cs.out.send(frameEnd, nil)
	}
	cs.sendEnded = true
	return nil
}

// SendMsg leaves it to RecvMsg to say why an RPC has ended.
func (cs *clientStream) SendMsg(message any) error {
	if cs.sendEnded {
		return cs.failSend(errSendEnded)
	}
	if cs.ctx.Err() != nil || !cs.out.awaitRoom() {
		if cs.clientStreams {
			return io.EOF
		}
		return nil // generated code would not go on to RecvMsg
	}
	b, err := cs.rpc.format.encode(message, nil)
	if err != nil {
		return cs.failSend(err)
	}
	if cs.out.send(frameMessage, b); !cs.clientStreams {
		return cs.CloseSend()
	}
	return nil
}

// failSend ends the RPC. The sender may then read the call options' targets.
func (cs *clientStream) failSend(err error) error {
	_ = cs.finish(err)
	return err
}

func (cs *clientStream) RecvMsg(message any) error {
	if cs.first.Do(cs.readHeader); cs.recvErr != nil {
		return cs.recvErr
	}
	defer cs.in.release()
	payload, err := cs.nextMessage()
	if err == nil {
		err = cs.rpc.format.decode(payload, message)
	}
	switch {
	case err != nil:
		return cs.endReceiving(err)
	case cs.serverStreams:
		return nil
	}
	if _, err = cs.nextMessage(); err == nil {
		err = errManyResponses
	}
	if err = cs.endReceiving(err); errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (cs *clientStream) readHeader() {
	defer cs.in.release()
	if _, err := cs.next(frameHeader); err != nil {
		_ = cs.endReceiving(err) // RecvMsg returns it
	}
}

func (cs *clientStream) nextMessage() ([]byte, error) {
	payload, err := cs.next(frameMessage)
	if err == nil {
		cs.received = true
		if caughtUp := cs.in.caughtUp(); cs.out.awaited.Load() != caughtUp { // a store costs more
			cs.out.awaited.Store(caughtUp)
		}
	}
	return payload, err
}

// next returns the payload of a frame of the kind that is due, or why the RPC has ended:
// io.EOF if it has succeeded.
func (cs *clientStream) next(due frameKind) ([]byte, error) {
	if cs.ctx.Err() != nil {
		cs.source.cut()
	}
	cs.reading.Lock()
	payload, err := cs.readFrame(&cs.in, due)
	cs.exhausted = err != nil
	cs.reading.Unlock()
	if !cs.serverStreams && !cs.received && errors.Is(err, io.EOF) {
		return nil, errNoResponse
	}
	return payload, err
}

func (cs *clientStream) readFrame(in *frameReader, due frameKind) ([]byte, error) {
	kind, payload, err := in.next(cs.rpc.format.maxRecv)
	switch {
	case err == nil && kind == frameMessage && due == frameMessage: // as is usual
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errCutOff
	case err != nil:
		return nil, err
	case kind == frameEnd:
		return nil, cs.takeOutcome(payload)
	case kind != due:
		return nil, errMalformed
	case kind == frameHeader:
		return nil, cs.takeHeader(payload)
	}
	return payload, nil
}

func (cs *clientStream) takeHeader(payload []byte) error {
	f := fields{rest: string(payload)}
	header := f.metadata()
	if err := f.end(); err != nil {
		return err
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.rpc.header, cs.rpc.hasHeader = header, true
	return nil
}

func (cs *clientStream) takeOutcome(payload []byte) error {
	var o outcome
	if err := o.parse(payload); err != nil {
		return err
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.rpc.setTrailer(o.trailer)
	if cs.serverEnded = true; o.status != nil {
		return o.status.Err()
	}
	return io.EOF
}

// stopReading saves what has arrived, and takes any header and trailer in it at once:
// the call options cannot have them after OnFinish.
func (cs *clientStream) stopReading() {
	cs.source.cut()
	cs.reading.Lock()
	defer cs.reading.Unlock()
	if cs.exhausted {
		return
	}
	cs.source.save()
	rest := cs.source.rest // a copy, which leaves RecvMsg its place
	in, due := cs.in.fork(&rest), frameHeader
	defer in.release()
	if cs.rpc.hasHeader {
		due = frameMessage
	}
	for ; ; due = frameMessage {
		if _, err := cs.readFrame(&in, due); err != nil {
			return
		}
	}
}

// endReceiving returns what RecvMsg does from now on. An outcome that had arrived stands,
// though the RPC has been interrupted since.
func (cs *clientStream) endReceiving(cause error) error {
	cs.recvErr = cs.finish(cause)
	if _, isStatus := status.FromError(cause); isStatus || errors.Is(cause, io.EOF) {
		cs.recvErr = cause
	}
	return cs.recvErr
}

// finish ends the RPC for that cause, unless it has ended, and returns its result.
// It leaves what has arrived for RecvMsg.
func (cs *clientStream) finish(cause error) error {
	cs.finishing.Do(func() {
		r := &cs.rpc
		var failure error
		if cs.result = cause; !errors.Is(cause, io.EOF) {
			failure = r.explain(cs.ctx, cause)
			cs.result = failure
		}
		cs.mu.Lock()
		serverEnded := cs.serverEnded
		cs.stopFinishing()
		cs.mu.Unlock()
		if !serverEnded {
			cs.stopReading() // first, so that the answer to a cancellation is no part of it
		}
		cs.mu.Lock()
		r.reportMetadata()
		cs.mu.Unlock()
		// A deadline is left to the server's timer, so that its handler sees the same cause.
		if !serverEnded && !expired(cs.ctx) {
			r.conn.ep.SendAsync(context.Background(), cs.number, nil)
		}
		cs.stopWatching()
		cs.cancel()
		cs.out.close()
		r.cc.connections.release(r.conn)
		r.reportEnd(failure)
	})
	return cs.result
}
