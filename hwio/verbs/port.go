//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
	"github.com/tagwire/tagwire/internal/threadlimit"
)

const (
	// receives is how many buffers a port keeps posted. When they run out, an rc
	// or dc peer's device waits and a ud peer repeats itself.
	receives = 512
	// receiveSize holds a route header and a packet, in whole cache lines.
	receiveSize = wire.MaxPacket + 64

	// reportLife spares a burst of dials from asking every device's firmware each time.
	reportLife = 250 * time.Millisecond
)

// port is what the connections on one port of a device share: a hardware
// completion queue, the receive buffers and the send slots.
//
// Whoever polls takes the completions of all, copies each packet into its own
// connection's inbox, and posts the buffer again at once. So a connection that
// nobody polls holds nothing that is shared. When nobody polls, the port's own
// goroutine does (see portpoller.go).
type port struct {
	transport transport
	selector  selector
	name      string
	logger    *slog.Logger
	options   hwio.Options
	device    *ibv.Context
	domain    *domain
	binder    binder
	epoch     time.Time
	routines  sync.WaitGroup
	// These bound set-up calls, which run without mu. Dials that cannot be routed must not
	// hold up the lanes that are open.
	handshakes, builds threadlimit.Limiter

	latest atomic.Pointer[report] // nil once an event has outdated it

	// mu guards the rest, and each conn with all that hangs from it. It is
	// never held while a Sink runs.
	mu      sync.Mutex
	err     error // the port is broken for good
	conns   map[*conn]struct{}
	emptied sync.Cond // len(conns) has reached 0
	touched []*conn   // to advance once the completions in hand are sorted

	// These exist from the first connection on.
	service    service
	pkey       uint16 // the index that the last connection was to use
	cq         *ibv.CQ
	shares     []*share // of cq
	inbound    buffer
	unposted   []ibv.Recv
	pool       sendPool
	batch      []ibv.Send // of the sendQueue in use
	inlined    []*slot    // free once batch is posted
	portPoller portPoller

	owners    map[owner]completer
	lastOwner owner
}

// service is the part of a port that differs between the transports.
type service interface {
	// newPipe fills in the parts of local that name the pipe. Path lacks what only
	// the peer's address can tell.
	newPipe(c *conn, path ibv.Path, local *wire.Address) (pipe, error)
	// post gives the device receive buffers.
	post(requests []ibv.Recv) error
	// received handles a receive's completion, failed or not.
	received(wc *ibv.Completion, data []byte)
	// expire runs when the alarm that the service set goes off.
	expire(now time.Duration)
	// finished notes that a broken queue pair will take no more shared buffers.
	finished(qp uint32)
	close() error
}

// report is the result of a query.
type report struct {
	state portState
	err   error
	at    time.Duration
}

func openPort(t transport, s selector, opts hwio.Options) (p *port, err error) {
	p = &port{
		transport: t, selector: s, name: fmt.Sprintf("%s:%d", s.device, s.port), logger: opts.Logger, options: opts,
		epoch: time.Now(), conns: make(map[*conn]struct{}), owners: make(map[owner]completer),
		handshakes: threadlimit.New(), builds: threadlimit.New(),
	}
	p.emptied.L = &p.mu
	if p.device, err = ibv.Open(s.device); err != nil {
		return nil, err
	}
	switch {
	case s.port > p.device.Attr.Ports:
		err = errors.New("no such port")
	case t != ud && p.device.EFA:
		err = errors.New("EFA has no reliable connections, so it needs ud")
	case t == dc:
		err = p.device.CheckDC()
	}
	if err == nil {
		if _, err = p.query(context.Background()); err == nil || isPassing(err) {
			p.domain, err = newDomain(p.device)
		}
	}
	if err != nil {
		return nil, errors.Join(err, p.device.Close())
	}
	p.domain.binds = t == rc && hasWindows(p.device, p.domain.pd)
	return p, nil
}

// query returns the port's state, which nobody may change. Not every change causes an
// event, and those are read only from the first connection on, so an answer serves
// only briefly.
func (p *port) query(ctx context.Context) (*portState, error) {
	p.mu.Lock()
	err := p.err
	p.mu.Unlock()
	if err != nil {
		return nil, err
	}
	r := p.latest.Load()
	if r != nil && p.now()-r.at < reportLife {
		return &r.state, r.err
	}
	r = new(report)
	err = p.handshakes.Run(ctx, func() error {
		r.at = p.now()
		r.state, r.err = queryPort(p.device, p.selector, p.options.Fabric)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if r.err == nil && p.transport == ud {
		r.err = checkDatagramMTU(r.state.MTU)
	}
	if isWithdrawn(r.err) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.fail(r.err)
	}
	p.latest.Store(r)
	return &r.state, r.err
}

// isWithdrawn reports whether err means that the kernel has taken the device away.
func isWithdrawn(err error) bool { return errors.Is(err, unix.EIO) || errors.Is(err, unix.ENODEV) }

func (p *port) broken() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err != nil
}

// summary describes the port to a user.
func (p *port) summary() string {
	state, err := p.query(context.Background())
	switch {
	case err != nil:
		return "passed over for now: " + err.Error()
	case p.transport == rc && !p.domain.binds:
		return state.String() + ", no memory windows"
	}
	return state.String()
}

func (p *port) now() time.Duration { return time.Since(p.epoch) }

func (p *port) newConn(path ibv.Path, local *wire.Address) (c *conn, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return nil, p.err
	}
	if p.pkey = path.PKey; p.cq == nil {
		if err := p.start(); err != nil {
			return nil, errors.Join(explainLimit(err), p.release())
		}
	}
	c = &conn{port: p}
	if c.pipe, err = p.service.newPipe(c, path, local); err != nil {
		return nil, explainLimit(err)
	}
	p.conns[c] = struct{}{}
	p.scheduleTick()
	return c, nil
}

func (p *port) start() (err error) {
	if p.cq, err = p.device.NewCQ(); err != nil {
		return err
	}
	if p.inbound, err = newBuffer(p.domain.pd, receives*receiveSize); err != nil {
		return err
	}
	if p.pool.pd = p.domain.pd; !p.pool.has(1) {
		return p.pool.err
	}
	switch p.transport {
	case rc:
		p.service, err = newRCService(p)
	case ud:
		p.service, err = newUDService(p)
	case dc:
		p.service, err = newDCService(p)
	}
	if err != nil {
		return err
	}
	if err := p.postAll(); err != nil {
		return err
	}
	return p.startPortPoller()
}

// release undoes as much of start as was done.
func (p *port) release() (err error) {
	if p.service != nil {
		err = p.service.close()
	}
	if p.cq != nil {
		err = errors.Join(err, p.cq.Close())
	}
	p.service, p.cq, p.shares = nil, nil, nil
	return errors.Join(err, p.inbound.close(), p.pool.close())
}

func (p *port) close() error {
	p.mu.Lock()
	for c := range p.conns {
		c.close()
	}
	for len(p.conns) > 0 {
		p.emptied.Wait()
	}
	p.portPoller.stopping = true
	p.mu.Unlock()

	p.portPoller.closeFiles()
	p.routines.Wait()
	err := errors.Join(p.release(), p.binder.close(), p.domain.close(), p.device.Close())
	if p.err != nil {
		return nil // a device that has failed may refuse everything
	}
	return err
}

// logLeak logs a failure to free something, which no caller is there to hear.
func (p *port) logLeak(err error) {
	if err != nil {
		p.logger.Warn("cannot free an RDMA resource", "device", p.name, "error", err)
	}
}
