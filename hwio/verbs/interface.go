//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
)

// Shared memory outranks rc, and TCP outranks ud.
var ranks = map[transport]int{rc: 50, ud: -1}

// iface is a transport as opened by one worker.
type iface struct {
	attributes hwio.Attributes
	ports      []*port // never empty

	life struct {
		sync.RWMutex // held for reading by each Connect
		closed       bool
	}
}

// Open finds the usable ports. It locks no memory and starts no goroutine: the
// first connection on each port does that.
func (t transport) Open(opts hwio.Options) (hwio.Interface, error) {
	devices, err := ibv.Devices()
	if err != nil {
		return nil, err
	} else if len(devices) == 0 {
		return nil, errors.New("no RDMA device: libibverbs lists none for InfiniBand or RoCE")
	}
	selectors, named, err := selectDevices(opts.Devices, devices)
	if err != nil {
		return nil, err
	}

	i := &iface{attributes: hwio.Attributes{Rank: ranks[t]}}
	var refusals []string
	for _, s := range selectors {
		before := len(i.ports)
		refused := i.addDevice(t, s, opts.Logger)
		if named && len(i.ports) == before {
			return nil, errors.Join(errors.New(strings.Join(refused, "; ")), i.Close())
		}
		refusals = append(refusals, refused...)
	}
	if len(i.ports) == 0 {
		return nil, errors.New("no usable RDMA port: " + strings.Join(refusals, "; "))
	}
	return i, nil
}

// addDevice opens the ports that s selects, and says why it could not use some.
func (i *iface) addDevice(t transport, s selector, logger *slog.Logger) (refusals []string) {
	first, last := s.port, s.port
	if s.port == 0 {
		device, err := ibv.Open(s.device)
		if err != nil {
			return []string{s.device + ": " + err.Error()}
		}
		first, last = 1, device.Attr.Ports
		_ = device.Close() // nothing was made from it
	}
	for number := int(first); number <= int(last); number++ {
		s.port = uint8(number)
		p, state, err := openPort(t, s, logger)
		if err != nil {
			refusals = append(refusals, fmt.Sprintf("%s:%d: %v", s.device, s.port, err))
			continue
		}
		i.ports = append(i.ports, p)
		i.attributes.Devices = append(i.attributes.Devices, p.name+": "+state.String())
		if t == rc {
			i.attributes.Domains = append(i.attributes.Domains, p.domain)
		}
	}
	return refusals
}

func (i *iface) Attributes() hwio.Attributes { return i.attributes }

func (i *iface) Connect(ctx context.Context, link hwio.Link) (hwio.Conn, error) {
	i.life.RLock()
	defer i.life.RUnlock()
	if i.life.closed {
		return nil, hwio.ErrClosed
	}
	p := i.ports[link.Lane()%len(i.ports)]
	c, err := p.connect(ctx, link)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	return c, nil
}

// Close waits for the connections that linger.
func (i *iface) Close() error {
	i.life.Lock()
	defer i.life.Unlock()
	if i.life.closed {
		return nil
	}
	i.life.closed = true
	var group errgroup.Group
	for _, p := range i.ports {
		group.Go(p.close)
	}
	return group.Wait()
}
