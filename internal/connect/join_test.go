package connect

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

var resumable = failover(time.Minute)

type resumed struct {
	conn hwio.Conn
	lane int
}

func resumes(s *Session) <-chan resumed {
	c := make(chan resumed, 1)
	s.OnResume(func(conn hwio.Conn, lane int) { c <- resumed{conn, lane} })
	return c
}

// requireResumes redials a lane, and checks that it works.
func requireResumes(t *testing.T, client *worker, s *Session, arrivals <-chan resumed, lane int) {
	t.Helper()
	conn, err := client.Redial(t.Context(), s, lane)
	require.NoError(t, err)
	got := wait.Receive(t, patience, arrivals)
	assert.Equal(t, lane, got.lane)
	requireJoined(t, []hwio.Conn{conn}, []hwio.Conn{got.conn})
}

// movingName resolves every name to the addresses last given to moveTo.
type movingName struct{ now atomic.Pointer[[]netip.Addr] }

func (m *movingName) moveTo(hosts ...string) {
	var ips []netip.Addr
	for _, host := range hosts {
		ips = append(ips, netip.MustParseAddr(host))
	}
	m.now.Store(&ips)
}

func (m *movingName) install(c *config.Config) {
	c.Resolve = func(context.Context, string) ([]netip.Addr, error) { return *m.now.Load(), nil }
}

// listenAtOnePort has worker i listen at hosts[i], and returns the port.
func listenAtOnePort(t *testing.T, hosts []string, workers ...*worker) (port string) {
	needAddress(t, hosts[len(hosts)-1]+":0")
	port = "0"
	for i, w := range workers {
		_, port, _ = net.SplitHostPort(w.listen(hosts[i] + ":" + port))
	}
	return port
}

func TestEveryDialAndRedialResolvesAfresh(t *testing.T) {
	var name movingName
	client, server, stranger := newWorker(t, resumable, name.install, lanes(2)), newWorker(t, resumable), newWorker(t, resumable)
	hosts := []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"}
	port := listenAtOnePort(t, hosts, server, server, stranger)
	addr := "server.test:" + port

	name.moveTo(hosts[0])
	s := client.dial(addr)
	assert.Equal(t, hosts[0]+":"+port, s.Peer.Addr.String())
	arrivals := resumes(server.accept())

	name.moveTo(hosts[2])
	_, err := client.Redial(t.Context(), s, 0)
	assert.ErrorIs(t, err, ErrGone)
	assert.Equal(t, stranger.Identity(), client.dial(addr).Peer.ID)

	name.moveTo(hosts[1])
	requireResumes(t, client, s, arrivals, 0)
	name.moveTo(hosts[2], hosts[1])
	requireResumes(t, client, s, arrivals, 1)
}

func TestRedialLastsUntilForget(t *testing.T) {
	for _, secure := range []setting{withTLS(nil), withTLS(mutualTLS(t))} {
		client, server := newWorker(t, resumable, secure), newWorker(t, resumable, secure)
		dialled, accepted := pair(client, server, anyPort)

		// A lane that comes before the handler waits for it.
		early := make(chan hwio.Conn, 1)
		go func() {
			conn, err := client.Redial(t.Context(), dialled, 0)
			assert.NoError(t, err)
			early <- conn
		}()
		wait.ParkedIn(t, patience, "(*Session).awaitHandler")
		arrivals := resumes(accepted)
		requireJoined(t, []hwio.Conn{wait.Receive(t, patience, early)}, []hwio.Conn{wait.Receive(t, patience, arrivals).conn})
		requireResumes(t, client, dialled, arrivals, 3)

		accepted.Forget()
		_, err := client.Redial(t.Context(), dialled, 0)
		assert.ErrorIs(t, err, ErrGone)
		assert.Empty(t, server.sessions.live)
	}
}

func TestRestartedPeerIsGoneButAbsentPeerIsNot(t *testing.T) {
	client, server, addr := newWorker(t, resumable), newWorker(t, resumable), sockets.Address(t)
	dialled, accepted := pair(client, server, addr)
	accepted.Close()
	clear(accepted.Conns)
	require.NoError(t, server.Close())
	_, err := client.Redial(t.Context(), dialled, 0)
	require.ErrorIs(t, err, ErrNoListener)
	assert.NotErrorIs(t, err, ErrGone)

	newWorker(t, resumable).listen(addr)
	_, err = client.Redial(t.Context(), dialled, 0)
	assert.ErrorIs(t, err, ErrGone)
}

func TestNothingIsRememberedWithoutFailover(t *testing.T) {
	w := newWorker(t, lanes(2))
	dialled, _ := pair(w, w, anyPort)
	assert.Empty(t, w.sessions.live)
	assert.Empty(t, w.sessions.opening)
	_, err := w.Redial(t.Context(), dialled, 0)
	assert.ErrorIs(t, err, hwio.ErrUnsupported)
}

func TestJoinNeedsAFreshProofFromBothSides(t *testing.T) {
	client, server := newWorker(t, resumable), newWorker(t, resumable)
	dialled, accepted := pair(client, server, anyPort)
	arrivals := resumes(accepted)
	request := join{session: dialled.id, nonce: newNonce(), resume: true}
	try := func(prove func(*channel, challenge) digest) error {
		ch := newChannel(t.Context(), rawDial(t, dialled.Peer.Addr.String()), true)
		defer ch.close()
		require.NoError(t, ch.send(kindJoin, request.encode()))
		body, err := ch.expect(kindChallenge)
		require.NoError(t, err)
		var reply challenge
		require.NoError(t, reply.decode(body))
		proof := prove(ch, reply)
		require.NoError(t, ch.send(kindProof, proof[:]))
		_, err = ch.expect(kindReady)
		return err
	}

	var used digest
	require.NoError(t, try(func(ch *channel, reply challenge) digest {
		used, _, _ = dialled.proofs(ch, &request, reply.nonce)
		return used
	}))
	require.NoError(t, wait.Receive(t, patience, arrivals).conn.Close())
	const refused = "the dialler does not know the session's secret"
	assert.ErrorContains(t, try(func(*channel, challenge) digest { return used }), refused, "replayed")
	assert.ErrorContains(t, try(func(_ *channel, reply challenge) digest { return reply.proof }), refused, "reflected")

	dialled.secret[0]++
	_, err := client.Redial(t.Context(), dialled, 0)
	assert.ErrorContains(t, err, "the listener does not know the session's secret")
	dialled.Peer.ID[0]++
	_, err = client.Redial(t.Context(), dialled, 0)
	assert.ErrorIs(t, err, ErrGone)
	assert.Empty(t, arrivals)
}

// countingListener counts the sockets that it accepts.
type countingListener struct {
	net.Listener
	accepted atomic.Int32
}

func (l *countingListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Add(1)
	}
	return socket, err
}

func TestViaDealsLanesToFurtherAddresses(t *testing.T) {
	server, second := newWorker(t), &countingListener{Listener: rawListen(t)}
	addr, via := server.listen(anyPort), server.listenOn(second, newHandshakeSlots(maxHandshakes, patience, patience))
	for setting, want := range map[int]int{0: 2, 4: 4} {
		dialled := newWorker(t, lanes(setting)).dial(addr, via)
		require.Len(t, dialled.Conns, want)
		assert.EqualValues(t, want/2, second.accepted.Swap(0))
		requireJoined(t, dialled.Conns, server.accept().Conns)
	}

	elsewhere := newWorker(t).listen(anyPort)
	assert.ErrorContains(t, newWorker(t).failDial(addr, elsewhere), "lane 1 to "+elsewhere+": the address leads to another worker")
	assert.ErrorContains(t, newWorker(t).failDial(addr, "nonsense"), `bad address "nonsense"`)
	assert.ErrorContains(t, newWorker(t, lanes(1)).failDial(addr, via), "no more addresses than lanes")
	server.awaitLog(errHungUp.Error())
	assert.Empty(t, server.accepted)
}

func TestWaitOutlastsAnAbsentListenerAtAFurtherAddress(t *testing.T) {
	server, via := newWorker(t), sockets.Address(t)
	result := newWorker(t).startDial(t.Context(), server.listen(anyPort), DialOptions{Wait: true, Via: []string{via}})
	server.awaitLog("handshake failed")
	server.listen(via)
	require.NoError(t, wait.Receive(t, patience, result))
	assert.Len(t, server.accept().Conns, 2)
}

func TestAFurtherAddressThatHangsIsWorthWaitingFor(t *testing.T) {
	ctx, expire := wait.Deadline(t.Context())
	client := newWorker(t, func(c *config.Config) {
		c.Resolve = func(ctx context.Context, _ string) ([]netip.Addr, error) {
			expire()
			<-ctx.Done()
			return nil, ctx.Err()
		}
	})
	_, err := client.dialLane(ctx, &Session{routes: []address{{host: "server.test", port: 1}}}, join{lane: 1})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.True(t, IsTransient(err), err)
}
