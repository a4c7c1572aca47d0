package connect

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// redialTo starts a redial of s, which comes to a listener of the test's own.
func redialTo(t *testing.T, client *worker, s *Session) (net.Listener, <-chan error) {
	ln, result := rawListen(t), make(chan error, 1)
	route, err := parseRemote(ln.Addr().String())
	require.NoError(t, err)
	s.routes = []address{route}
	go func() {
		conn, err := client.Redial(t.Context(), s, 0)
		closeConns([]hwio.Conn{conn})
		result <- err
		_ = ln.Close() // so that a test that expects more fails
	}()
	return ln, result
}

// nextJoin leaves the join unanswered.
func nextJoin(t *testing.T, ln net.Listener) (*channel, []byte) {
	socket, err := ln.Accept()
	require.NoError(t, err)
	ch := newChannel(context.Background(), socket, false)
	t.Cleanup(ch.close)
	request, err := ch.expect(kindJoin)
	require.NoError(t, err)
	return ch, request
}

func TestRedialTakesWhicheverConnectionIsAnswered(t *testing.T) {
	for name, answered := range map[string]int{"a slow link": 0, "a proxy that held the first": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client, server := newWorker(t, resumable), newWorker(t, resumable)
			dialled, accepted := pair(client, server, anyPort)
			arrivals := resumes(accepted)
			ln, result := redialTo(t, client, dialled)
			var chs [2]*channel
			var requests [2][]byte
			for i := range chs {
				chs[i], requests[i] = nextJoin(t, ln)
			}
			require.NoError(t, server.serveJoin(chs[answered], requests[answered]))
			require.NoError(t, wait.Receive(t, patience, arrivals).conn.Close())
			assert.Error(t, server.serveJoin(chs[1-answered], requests[1-answered]), "it would displace the other")
			require.NoError(t, wait.Receive(t, patience, result))
		})
	}
}

func TestOnlyThePeerCanProveThatASessionHasEnded(t *testing.T) {
	client, server, stranger := newWorker(t, resumable), newWorker(t, resumable), newWorker(t, resumable)
	dialled, accepted := pair(client, server, anyPort)
	answerBy := func(w *worker) error {
		ln, result := redialTo(t, client, dialled)
		require.ErrorIs(t, w.serveJoin(nextJoin(t, ln)), errNoSession)
		return wait.Receive(t, patience, result)
	}

	stranger.id = server.id // which any client can learn
	err := answerBy(stranger)
	assert.ErrorIs(t, err, ErrGone)
	assert.NotErrorIs(t, err, ErrForgotten)

	accepted.Forget()
	assert.ErrorIs(t, answerBy(server), ErrForgotten)
}

func TestEndProofIsKeptWhileASessionOpensAndLives(t *testing.T) {
	client, server, via := newWorker(t, resumable), newWorker(t, resumable), rawListen(t)
	addr := server.listen(anyPort)
	result := client.startDial(t.Context(), addr, DialOptions{Via: []string{via.Addr().String()}})
	lane, body := nextJoin(t, via)
	var seen join
	require.NoError(t, seen.decode(body))
	ask := func() {
		for _, seen.resume = range []bool{false, true} {
			ch := newChannel(t.Context(), rawDial(t, addr), true)
			require.NoError(t, ch.send(kindJoin, seen.encode()))
			k, _, _ := ch.recv()
			assert.Contains(t, []kind{kindChallenge, kindDenial}, k)
			ch.close()
		}
	}
	ask()
	require.NoError(t, server.serveJoin(lane, body))
	require.NoError(t, wait.Receive(t, patience, result))
	server.accept()
	ask()
}
