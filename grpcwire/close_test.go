package grpcwire

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func requireCloses(t *testing.T, cc *ClientConn) {
	closed := make(chan error, 1)
	go func() { closed <- cc.Close() }()
	require.NoError(t, wait.Receive(t, testutil.Patience, closed))
}

func TestCloseDoesNotWaitForASilentServer(t *testing.T) {
	if !child.CanStop {
		t.Skip("this system cannot stop a process")
	}
	addr := sockets.Address(t)
	cc := dial(t, defaults().Worker(t, tagwire.WithPeerTimeout(time.Hour), tagwire.WithCloseTimeout(time.Hour)), addr)
	server := doomedServer.Start(t, addr)
	defer server.Kill()
	requireCode(t, codes.Unimplemented, cc.Invoke(testutil.Context(t), "/no/method", nil, nil, grpc.WaitForReady(true)))
	server.Stop()
	requireCloses(t, cc)
}

func TestCloseEndsAWaitForTheServer(t *testing.T) {
	w := defaults().Worker(t)
	silent, err := w.Listen("127.0.0.1:0")
	require.NoError(t, err)
	cc, result := dial(t, defaults().Worker(t), silent.Addr().String()), make(chan error)
	go func() { result <- byCall(testutil.Context(t), cc, nil, grpc.WaitForReady(true)) }()
	_, err = silent.Accept(testutil.Context(t))
	require.NoError(t, err)
	require.NoError(t, cc.Close())
	requireCode(t, codes.Canceled, <-result)
}

// abandonHello has an RPC give up on a server at addr, which then starts to close. It gets no
// further until stuck is closed.
func abandonHello(t *testing.T, cc *ClientConn, addr string, stuck <-chan struct{}) {
	ctx, giveUp := context.WithCancel(testutil.Context(t))
	defer giveUp()
	ln, err := defaults().Worker(t).Listen(addr)
	require.NoError(t, err)
	result := make(chan error, 1)
	go func() { result <- byCall(ctx, cc, nil) }()
	served, err := ln.Accept(ctx)
	require.NoError(t, err)
	require.NoError(t, served.SetHandlers(map[uint32]tagwire.Handler{helloID: func(context.Context, *tagwire.Request) error {
		giveUp()
		<-stuck
		return nil
	}}))
	requireCode(t, codes.Canceled, <-result)
	require.NoError(t, ln.Close())
	dialled, err := cc.connections.dialer.TryEndpoint(t.Context())
	require.NoError(t, err)
	go func() { _ = served.Shutdown(t.Context()) }() // the client hangs up first
	awaitClosing(t, dialled)
}

// awaitClosing returns once ep's peer has said that it is closing.
func awaitClosing(t *testing.T, ep *tagwire.Endpoint) {
	wait.Until(t, testutil.Patience, "the peer refuses work", func() bool { return ep.Send(t.Context(), 0, nil) != nil })
}

func TestCloseDoesNotWaitForAConnectionThatNoRPCHasUsed(t *testing.T) {
	for name, running := range map[string]bool{"alone": false, "beside a running RPC": true} {
		t.Run(name, func(t *testing.T) {
			ctx, addr, stuck := testutil.Context(t), sockets.Address(t), make(chan struct{})
			defer close(stuck)
			cc := dial(t, defaults().Worker(t, tagwire.WithCloseTimeout(time.Hour)), addr)
			abandonHello(t, cc, addr, stuck)
			if running {
				impl, entered, _ := held()
				serveAt(t, defaults().Worker(t), impl, addr)
				go func() { _ = byCall(ctx, cc, nil, grpc.WaitForReady(true)) }() // Close cancels it
				wait.Receive(t, testutil.Patience, entered)
			}
			requireCloses(t, cc)
		})
	}
}

func TestARetiredConnectionEndsWithinTheCloseTimeout(t *testing.T) {
	ctx, addr, w, stuck := testutil.Context(t), sockets.Address(t), defaults().Worker(t), make(chan struct{})
	defer close(stuck)
	brief, giveUp := context.WithCancel(ctx)
	defer giveUp()
	serveAt(t, w, service{unary: func(context.Context) error {
		giveUp()
		<-stuck
		return nil
	}}, addr)
	cc := dial(t, defaults().Worker(t, tagwire.WithCloseTimeout(10*time.Millisecond)), addr)
	requireCode(t, codes.Canceled, byCall(brief, cc, nil))
	ep := cc.connections.current.ep
	go func() { _ = w.Shutdown(t.Context()) }() // the client hangs up first
	awaitClosing(t, ep)
	requireCode(t, codes.Unavailable, byCall(ctx, cc, nil))
	wait.Receive(t, testutil.Patience, ep.Done())
}
