package connect

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/internal/printable"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

const preamble = magic + string(rune(version))

func TestStrangerEndsOnlyItsOwnConnection(t *testing.T) {
	for _, c := range []struct{ input, cause string }{
		{"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "speaks HTTP"},
		{"\xde\xad\xbe\xef\x00", "does not speak tagwire"},
		{"x", "does not speak tagwire"},
		{magic + "\x01", "speaks version 1 of the tagwire protocol, and this worker version 2"},
		{preamble + "\x01\xff\xff", "65535 bytes exceeds the limit"},
		{preamble + "\x01\x00\x01x", "malformed hello"},
		{preamble + "\x63\x00\x00", "unknown (99) in place of hello"},
		{preamble + "\x01\x00\x40" + strings.Repeat("\x00", 0x40), "bad key"},
	} {
		server := newWorker(t)
		addr := server.listen(anyPort)
		socket := rawDial(t, addr)
		_, err := io.WriteString(socket, c.input)
		require.NoError(t, err)
		answer, err := io.ReadAll(socket)
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(string(answer), preamble), "another version must learn ours")
		assert.Contains(t, string(answer), c.cause)
		server.awaitLog(c.cause)
		server.dial(addr)
	}
}

func TestSilentClientMeetsTheDeadline(t *testing.T) {
	server := newWorker(t)
	server.timeout = 20 * time.Millisecond
	_, err := io.ReadAll(rawDial(t, server.listen(anyPort)))
	require.NoError(t, err)
	server.awaitLog("did not finish within 20ms")
}

func TestStalledClientsDoNotLockOutRealOnes(t *testing.T) {
	const limit, stalled = 4, 12
	server := newWorker(t)
	addr := server.listenOn(rawListen(t), newHandshakeSlots(limit, 20*time.Millisecond, patience))
	var sockets []net.Conn
	for range stalled {
		sockets = append(sockets, rawDial(t, addr))
	}
	require.NoError(t, wait.Receive(t, patience, newWorker(t).startDial(t.Context(), addr, DialOptions{Wait: true})))
	for _, socket := range sockets[:stalled-limit] {
		_, err := io.ReadAll(socket)
		assert.NoError(t, err, "the oldest made way")
	}
	server.awaitLog(errEvicted.Error())
}

func TestCrowdQueuesAtAFullGate(t *testing.T) {
	server, client := newWorker(t), newWorker(t, lanes(3))
	dialAtOnce(t, client, server.listenOn(rawListen(t), newHandshakeSlots(2, patience, patience)), 40)
}

func TestThousandPeersDialAtOnce(t *testing.T) {
	server := newWorker(t, transports())
	dialAtOnce(t, newWorker(t, transports()), server.listen(anyPort), 1000)
	assert.Eventually(t, func() bool { return len(server.accepted) == 1000 }, patience, tick)
}

func dialAtOnce(t *testing.T, client *worker, addr string, n int) {
	results := make([]<-chan error, n)
	for i := range results {
		results[i] = client.startDial(t.Context(), addr, DialOptions{})
	}
	for _, result := range results {
		require.NoError(t, wait.Receive(t, patience, result))
	}
}

func TestSessionsAreAcceptedInTheOrderDialled(t *testing.T) {
	server, client := newWorker(t), newWorker(t)
	addr := server.listen(anyPort)
	var dialled []*Session
	for range 50 {
		dialled = append(dialled, client.dial(addr))
	}
	for _, s := range dialled {
		require.Equal(t, s.id, server.accept().id)
	}
}

func TestRejectionReachesTheDialler(t *testing.T) {
	register(t, &fake{name: "plain"})
	for _, only := range []setting{transports(tcpName), transports("plain")} {
		for reason, admit := range map[string]func(hwio.Peer) error{
			"not on?the list":                     func(hwio.Peer) error { return errors.New("not on\nthe list") },
			strings.Repeat("x", printable.MaxLen): func(hwio.Peer) error { return errors.New(strings.Repeat("x", 1<<20)) },
			"the admission check failed":          func(p hwio.Peer) error { return p.Certificates[0].VerifyHostname("a") },
		} {
			server := newWorker(t, only)
			addr := server.listenWith(anyPort, ListenOptions{Admit: admit})
			err := wait.Receive(t, patience, newWorker(t, only, lanes(2)).startDial(t.Context(), addr, DialOptions{Wait: true}))
			var rejected *hwio.RejectedError
			require.ErrorAs(t, err, &rejected)
			assert.Equal(t, reason, rejected.Reason)
			assert.Empty(t, server.accepted)
		}
	}
}

func TestFullBacklogRefusesUnlessTheDialWaits(t *testing.T) {
	var asked atomic.Int32
	server, client := newWorker(t), newWorker(t)
	addr := server.listenWith(anyPort, ListenOptions{Backlog: func() bool { return asked.Add(1) > 3 }})
	var rejected *hwio.RejectedError
	require.ErrorAs(t, client.failDial(addr), &rejected)
	assert.Equal(t, "the accept queue is full", rejected.Reason)
	assert.NoError(t, wait.Receive(t, patience, client.startDial(t.Context(), addr, DialOptions{Wait: true})))
}

func TestCloseStopsHandshakesAndSparesSessions(t *testing.T) {
	server, client := newWorker(t), newWorker(t)
	l, err := server.Listen(anyPort, ListenOptions{}, server.take)
	require.NoError(t, err)
	addr := l.Addr().String()
	silent := rawDial(t, addr)
	dialled, accepted := client.dial(addr), server.accept()

	require.NoError(t, l.Close())
	require.NoError(t, l.Close())
	assert.Empty(t, l.handshakeSlots.places)
	_, err = io.ReadAll(silent)
	assert.NoError(t, err)
	assert.Contains(t, server.log.String(), hwio.ErrClosed.Error())

	assert.Equal(t, addr, server.listen(addr), "a server restarts at once")
	requireJoined(t, dialled.Conns, accepted.Conns)
}

func TestCloseLetsAHandshakeFinishItsLastStep(t *testing.T) {
	server, client := newWorker(t), newWorker(t)
	listener, closed := make(chan *Listener, 1), make(chan error, 1)
	closeMeanwhile := func() bool {
		go func() { closed <- (<-listener).Close() }()
		time.Sleep(20 * time.Millisecond) // time enough to cut it short
		return true
	}
	l, err := server.Listen(anyPort, ListenOptions{Backlog: closeMeanwhile}, server.take)
	require.NoError(t, err)
	listener <- l
	requireJoined(t, client.dial(l.Addr().String()).Conns, server.accept().Conns)
	require.NoError(t, wait.Receive(t, patience, closed))
}

func TestOnlyAStaleSocketFileIsReplaced(t *testing.T) {
	w, path := newWorker(t), sockets.Path(t)
	listen := func() (*Listener, error) { return w.Listen(unixScheme+path, ListenOptions{}, w.take) }

	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
	_, err := listen()
	assert.ErrorContains(t, err, "not a socket")
	require.NoError(t, os.Remove(path))

	other, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	require.NoError(t, err)
	_, err = listen()
	assert.ErrorContains(t, err, path)
	other.SetUnlinkOnClose(false)
	require.NoError(t, other.Close())
	require.FileExists(t, path)

	first, err := listen()
	require.NoError(t, err)
	require.NoError(t, os.Remove(path))
	second, err := listen()
	require.NoError(t, err)
	require.NoError(t, first.Close())
	w.dial(second.Addr().String())
	require.NoError(t, second.Close())
	assert.NoFileExists(t, path)
}

// failingListener fails to accept until it is told otherwise.
type failingListener struct {
	net.Listener
	healthy  atomic.Bool
	failures atomic.Int32
}

func (l *failingListener) Accept() (net.Conn, error) {
	if l.healthy.Load() {
		return l.Listener.Accept()
	}
	l.failures.Add(1)
	return nil, syscall.EMFILE
}

func TestAcceptErrorsNeitherSpinNorKill(t *testing.T) {
	server, socket := newWorker(t), &failingListener{Listener: rawListen(t)}
	addr := server.listenOn(socket, newHandshakeSlots(maxHandshakes, patience, patience))
	start := time.Now()
	server.awaitLog("cannot accept connections")
	socket.healthy.Store(true)
	assert.Less(t, int(socket.failures.Load()), 10+int(time.Since(start)/(backoff.Last/2)))
	server.dial(addr)
}
