package connect

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
)

// Connector dials and listens for one worker. Its methods are safe from any
// goroutine.
type Connector struct {
	cfg        *config.Config
	id         hwio.ID
	key        secret        // of end proofs; no peer has it
	tls        *tls.Config   // nil without TLS
	timeout    time.Duration // of one handshake
	transports []transport   // in order of preference
	interfaces []string      // the network interfaces among cfg.Devices
	resolver   *net.Resolver
	sessions   sessionTable

	ctx   context.Context // ends at Close
	close func() error

	life struct {
		sync.Mutex                // orders Add before Wait
		users      sync.WaitGroup // dials and listeners
	}
}

// New opens the transports that cfg allows. It keeps cfg.
func New(cfg *config.Config) (*Connector, error) {
	c := &Connector{
		cfg:      cfg,
		id:       hwio.ID(newLineNonce()),
		tls:      strictTLS(cfg.TLS),
		resolver: net.DefaultResolver,
		timeout:  max(minHandshakeTimeout, cfg.PeerTimeout),
	}
	_, _ = rand.Read(c.key[:]) // never fails
	var err error
	if c.transports, err = openTransports(cfg); err == nil {
		c.interfaces, err = namedInterfaces(cfg.Devices, c.transports)
	}
	if err != nil {
		return nil, errors.Join(err, closeTransports(c.transports))
	}

	ctx, cancel := context.WithCancelCause(context.Background())
	c.ctx = ctx
	c.close = sync.OnceValue(func() error {
		c.life.Lock()
		cancel(hwio.ErrClosed)
		c.life.Unlock()
		c.life.users.Wait()
		return closeTransports(c.transports)
	})
	return c, nil
}

// Identity returns the worker's identity.
func (c *Connector) Identity() hwio.ID { return c.id }

// Close ends dials and listeners, joins their goroutines and closes the
// transports. The caller must have closed every Conn that it was given.
func (c *Connector) Close() error { return c.close() }

// enter holds off Close until leave is called. The context ends with parent, or
// when Close starts.
func (c *Connector) enter(parent context.Context) (ctx context.Context, leave func(), err error) {
	c.life.Lock()
	defer c.life.Unlock()
	if c.ctx.Err() != nil {
		return nil, nil, hwio.ErrClosed
	}
	c.life.users.Add(1)
	ctx, cancel := context.WithCancelCause(parent)
	unwatch := context.AfterFunc(c.ctx, func() { cancel(hwio.ErrClosed) })
	return ctx, func() {
		unwatch()
		cancel(hwio.ErrClosed)
		c.life.users.Done()
	}, nil
}

// withDeadline returns the context of one handshake.
func (c *Connector) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.timeout,
		fmt.Errorf("the handshake did not finish within %v: %w", c.timeout, os.ErrDeadlineExceeded))
}
