package rendezvous

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/faulty"
	"github.com/tagwire/tagwire/internal/testutil/testmem"
)

func TestATransportWithLoansAndRDMALendsOnlyHostMemory(t *testing.T) {
	t.Parallel()
	p := newPair(t, faulty.Options{Inner: "shm", RDMA: true, Lends: true}, tagwire.WithScheme(tagwire.SchemeGet))
	lent := func(s story) bool {
		return slices.ContainsFunc(s.events, func(e faulty.Event) bool { return e.Action == faulty.Lend })
	}
	data, buf := payload()[:fragment], make([]byte, fragment)

	host, err := p.sender.worker.Alloc(len(data), tagwire.Local)
	require.NoError(t, err)
	copy(host.Bytes(), data)
	require.True(t, lent(p.transfer(host.Bytes())))

	device := testmem.NewDevice(t).Alloc(t, len(data), hwio.Registrable)
	device.Fill(data)
	p.sender.register(t, device.Bytes())
	require.False(t, lent(p.finish(p.receiver.RecvAsync(p.ctx, tagwire.Any(), buf), p.sender.SendAsync(p.ctx, 1, device.Bytes()))))
	testutil.SameBytes(t, data, buf)
}
