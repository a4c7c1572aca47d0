package grpcwire

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/seqmap"
)

// A caller can receive a reply into a buffer of its own only if it knows the size first.
// A new buffer for each large one would double the client's garbage. So the server sends a
// large response ahead of the reply, in a call to the client, whose handler sees the size.

// sendAhead reports whether the client has taken the response. If not, the reply carries it.
func (r *serverRPC) sendAhead(response []byte) bool {
	_, err := r.session.ep.CallInto(r.Context, responseID, binary.AppendUvarint(nil, r.request.ticket), response, nil)
	return err == nil
}

// callTable has a connection's running calls, by ticket. The zero value is ready, for any goroutine.
type callTable struct {
	mu    sync.Mutex
	calls seqmap.Map[pendingCall]
	last  uint64
}

type pendingCall struct {
	maxResponse int
	response    *buffer // nil unless it has come ahead
}

var errNotAwaited = errors.New("no call awaits that response")

// add fails if there are maxCalls. A ticket is never 0.
func (t *callTable) add(maxResponse int) (ticket uint64, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls.Len() == maxCalls {
		return 0, false
	}
	t.last++
	t.calls.Add(t.last, pendingCall{maxResponse: maxResponse})
	return t.last, true
}

// remove hands over the response that has come ahead, or nil.
func (t *callTable) remove(ticket uint64) *buffer {
	t.mu.Lock()
	defer t.mu.Unlock()
	call := t.calls.Get(ticket)
	t.calls.Remove(ticket)
	return call.response
}

// receiveResponse is the client's end of sendAhead.
func (t *callTable) receiveResponse(_ context.Context, r *tagwire.Request) error {
	ticket, _ := binary.Uvarint(r.Header) // 0 if it is malformed
	t.mu.Lock()
	call, running := t.calls.Lookup(ticket)
	t.mu.Unlock()
	if !running || r.Len > min(call.maxResponse, 1<<maxBufferLog) {
		return errNotAwaited
	}
	call.response = newBuffer(r.Len)
	call.response.bytes = call.response.bytes[:r.Len]
	if err := r.Recv(call.response.bytes); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.calls.Replace(ticket, call) {
		return errNotAwaited
	}
	return nil
}
