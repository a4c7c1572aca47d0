package connect

import (
	"context"
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/testutil/certs"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// mutualTLS returns settings that present one new certificate, and trust only it.
func mutualTLS(t testing.TB) *tls.Config { return certs.Identities(t, "cluster")[0] }

func withTLS(cfg *tls.Config) setting { return func(c *config.Config) { c.TLS = cfg } }

func TestMutualTLSCoversEveryLane(t *testing.T) {
	for _, addr := range []string{anyPort, sockets.Address(t)} {
		cfg, verified := mutualTLS(t), make(chan uint16, 8)
		cfg.VerifyConnection = func(state tls.ConnectionState) error { verified <- state.Version; return nil }
		dialled, accepted := pair(newWorker(t, withTLS(cfg), lanes(3)), newWorker(t, withTLS(cfg)), addr)

		for _, s := range []*Session{dialled, accepted} {
			require.Len(t, s.Peer.Certificates, 1)
			assert.Equal(t, "cluster", s.Peer.Certificates[0].Subject.CommonName)
		}
		require.Len(t, verified, 2*3)
		assert.EqualValues(t, tls.VersionTLS13, <-verified)
		assert.Empty(t, cfg.ServerName, "the user's settings are left alone")
		requireJoined(t, dialled.Conns, accepted.Conns)
	}
}

func TestTLSFailuresNameTheirCause(t *testing.T) {
	good := mutualTLS(t)
	anonymous, misnamed := good.Clone(), good.Clone()
	anonymous.Certificates, misnamed.ServerName = nil, "other.test"
	for name, c := range map[string]struct {
		dialler, listener *tls.Config
		err, logged       string
	}{
		"dialler only":   {good, nil, "the dialler uses TLS and the listener does not", "the peer uses TLS and this worker does not"},
		"listener only":  {nil, good, "the listener uses TLS and the dialler does not", "the listener uses TLS and the dialler does not"},
		"no certificate": {anonymous, good, "certificate required", "didn't provide a certificate"},
		"untrusted":      {mutualTLS(t), good, "unknown authority", "bad certificate"},
		"wrong name":     {misnamed, good, "not other.test", "bad certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			server := newWorker(t, withTLS(c.listener))
			result := newWorker(t, withTLS(c.dialler)).startDial(t.Context(), server.listen(anyPort), DialOptions{Wait: true})
			assert.ErrorContains(t, wait.Receive(t, patience, result), c.err)
			server.awaitLog(c.logged)
			assert.Empty(t, server.accepted)
		})
	}

	w := newWorker(t, withTLS(anonymous))
	_, err := w.Listen(anyPort, ListenOptions{}, w.take)
	assert.ErrorContains(t, err, "a listener needs Certificates")
}

func TestTLSCallbacksAreToldWhenTheHandshakeIsGivenUp(t *testing.T) {
	good, asked := mutualTLS(t), make(chan struct{}, 1)
	fetch := func(ctx context.Context) (*tls.Certificate, error) {
		asked <- struct{}{}
		select {
		case <-ctx.Done():
		case <-t.Context().Done(): // the test has failed
		}
		return nil, context.Canceled
	}
	slow := good.Clone()
	slow.Certificates = nil
	slow.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return fetch(hello.Context()) }
	slow.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) { return fetch(request.Context()) }

	ctx, cancel := context.WithCancel(t.Context())
	result := newWorker(t, withTLS(slow)).startDial(ctx, newWorker(t, withTLS(good)).listen(anyPort), DialOptions{})
	wait.Receive(t, patience, asked)
	cancel()
	assert.ErrorIs(t, wait.Receive(t, patience, result), context.Canceled)

	server := newWorker(t, withTLS(slow))
	result = newWorker(t, withTLS(good)).startDial(t.Context(), server.listen(anyPort), DialOptions{})
	wait.Receive(t, patience, asked)
	assert.NoError(t, wait.Receive(t, patience, wait.Blocked(t, patience, server.Close)))
	assert.Error(t, wait.Receive(t, patience, result))
}

func TestAPanicInATLSCallbackEndsOnlyItsHandshake(t *testing.T) {
	good := mutualTLS(t)
	careless, anonymous := good.Clone(), good.Clone()
	careless.ClientAuth, anonymous.Certificates = tls.VerifyClientCertIfGiven, nil
	careless.VerifyConnection = func(state tls.ConnectionState) error { return state.PeerCertificates[0].VerifyHostname("localhost") }
	server := newWorker(t, withTLS(careless))
	addr := server.listen(anyPort)

	assert.NotContains(t, newWorker(t, withTLS(anonymous)).failDial(addr).Error(), "index out of range")
	server.awaitLog("index out of range")
	newWorker(t, withTLS(good)).dial(addr)
}

func TestOlderTLSIsRefused(t *testing.T) {
	lax := mutualTLS(t)
	old := lax.Clone()
	old.MaxVersion, old.ServerName = tls.VersionTLS12, "localhost"
	indirect := &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return lax, nil }}
	for logged, cfg := range map[string]*tls.Config{"unsupported versions": lax, "want TLS 1.3": indirect} {
		server := newWorker(t, withTLS(cfg))
		_ = tls.Client(rawDial(t, server.listen(anyPort)), old).Handshake() // the listener's view is what counts
		server.awaitLog(logged)
	}
}

func TestTLSKeepsCleartextOffTheNetwork(t *testing.T) {
	register(t, &fake{name: "wire"})
	register(t, &fake{name: "inside", attrs: hwio.Attributes{Local: true}})
	secure, wire := withTLS(mutualTLS(t)), transports("wire", tcpName)
	allow := func(c *config.Config) { c.AllowCleartext = true }
	strict, relaxed := newWorker(t, secure, wire), newWorker(t, secure, wire, allow)

	for _, ends := range [][2]*worker{{strict, strict}, {strict, relaxed}, {relaxed, strict}} {
		dialled, _ := pair(ends[0], ends[1], anyPort)
		assert.Equal(t, tcpName, transportOf(dialled))
		assert.Contains(t, refusalOf(dialled, "wire"), "WithCleartextLanes")
	}
	dialled, _ := pair(relaxed, relaxed, anyPort)
	assert.Equal(t, "wire", transportOf(dialled))

	local := newWorker(t, secure, transports("inside"))
	dialled, _ = pair(local, local, anyPort)
	assert.True(t, dialled.Peer.Local)
}
