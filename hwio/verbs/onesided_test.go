//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
)

func host(b []byte) hwio.Memory {
	return hwio.Memory{Bytes: b, Kind: hwio.Host, Flags: hwio.Registrable}
}

type registered struct {
	bytes        []byte
	registration hwio.Registration
}

// register leaves the registration for the interface's Close to end.
func register(t *testing.T, s *side, size int) registered {
	t.Helper()
	b := frame(9, size).Payload
	registration, err := s.Conn.(hwio.RDMA).Domain().Register(host(b))
	require.NoError(t, err)
	return registered{b, registration}
}

func (r registered) op(kind hwio.OpKind, w hwio.Window) *hwio.Op {
	return &hwio.Op{Kind: kind, Local: r.bytes, Registration: r.registration, Key: w.Key()}
}

// expose leaves the window for the connection's Close to revoke.
func expose(t *testing.T, s *side, b []byte, access hwio.Access) hwio.Window {
	t.Helper()
	w, err := s.Conn.(hwio.RDMA).Expose(host(b), access)
	require.NoError(t, err)
	return w
}

// do runs ops, with no help from the peer's user, and returns their errors.
func (s *side) do(ops ...*hwio.Op) (errs []error) {
	for _, op := range ops {
		s.Conn.(hwio.RDMA).Start(op)
	}
	s.await("operations", func() bool { return len(s.outcomes) == len(ops) })
	for _, op := range ops {
		errs = append(errs, s.outcomes[op])
	}
	clear(s.outcomes)
	return errs
}

func connectRC(t *testing.T) (a, b *side) {
	needDevices(t)
	return connect(t, openOn(t, rc, "rxe0"), openOn(t, rc, "rxe1"))
}

func TestKeyWorksOnlyForItsOwnPeer(t *testing.T) {
	needDevices(t)
	left, right := openOn(t, rc, "rxe0"), openOn(t, rc, "rxe1")
	a, b := connect(t, left, right)
	other, _ := connect(t, left, right)
	memory := make([]byte, 64)
	w, local := expose(t, b, memory, hwio.ReadWrite), register(t, a, 64)

	assert.ErrorIs(t, other.do(local.op(hwio.OpWrite, w))[0], hwio.ErrAccess)
	assert.ErrorIs(t, other.do(local.op(hwio.OpRead, w))[0], hwio.ErrAccess)
	assert.Equal(t, make([]byte, 64), memory)
	assert.Equal(t, []error{nil, nil}, a.do(local.op(hwio.OpWrite, w), &hwio.Op{Kind: hwio.OpFlush}))
	assert.Equal(t, local.bytes, memory)
}

// The keys are well formed, so it is the device that must refuse them.
func TestDeviceEnforcesAWindow(t *testing.T) { forRDMA(t, testDeviceEnforcesAWindow) }

func testDeviceEnforcesAWindow(t *testing.T, tr transport) {
	a, b := connect(t, openOn(t, tr, "rxe0"), openOn(t, tr, "rxe1"))
	memory, local := make([]byte, 192), register(t, a, 64)
	readWrite, readOnly := expose(t, b, memory[64:128], hwio.ReadWrite), expose(t, b, memory[64:128], hwio.ReadOnly)
	mine := register(t, b, 64)
	private := mine.registration.(*region)

	for name, c := range map[string]struct {
		window hwio.Window
		alter  func(*wire.Key)
	}{
		"one byte before": {readWrite, func(k *wire.Key) { k.Address-- }},
		"one byte after":  {readWrite, func(k *wire.Key) { k.Address++ }},
		"more access":     {readOnly, func(k *wire.Key) { k.Access = hwio.ReadWrite }},
		"local key": {readWrite, func(k *wire.Key) {
			*k, _ = wire.ParseKey(wire.Key{Length: 64, Access: hwio.ReadWrite, Shift: wire.Undivided}.Append(nil, private.mr.LocalKey), hwio.Local, 0, 0)
			k.Address = private.mr.Address(mine.bytes)
		}},
	} {
		op := local.op(hwio.OpWrite, c.window)
		key, err := wire.ParseKey(op.Key, hwio.Local, 0, 0)
		require.NoError(t, err)
		c.alter(&key)
		op.Key = key.Append(nil)
		assert.ErrorIs(t, a.do(op)[0], hwio.ErrAccess, name)
	}
	assert.Equal(t, make([]byte, 192), memory)
	exchange(a, b, frame(1, 8))
}

func TestRevokedKeyFailsOnlyWhatDependsOnIt(t *testing.T) {
	a, b := connectRC(t)
	local, content := register(t, a, 5000), frame(3, 5000).Payload
	good, revoked := expose(t, b, content, hwio.ReadWrite), expose(t, b, make([]byte, 5000), hwio.ReadWrite)
	require.NoError(t, revoked.Close())
	signal := func(n uint64) *hwio.Op { return &hwio.Op{Kind: hwio.OpSignal, Header: hwio.Header{A: n}} }

	// The opposite direction is busy throughout.
	var group sync.WaitGroup
	back, backWindow := register(t, b, 50_000), expose(t, a, make([]byte, 50_000), hwio.ReadOnly)
	group.Go(func() {
		for range 20 {
			assert.NoError(t, b.do(back.op(hwio.OpRead, backWindow))[0])
		}
	})

	errs := a.do(local.op(hwio.OpRead, revoked), local.op(hwio.OpRead, good), signal(1))
	assert.ErrorIs(t, errs[0], hwio.ErrAccess)
	assert.Equal(t, []error{nil, nil}, errs[1:])
	assert.True(t, bytes.Equal(content, local.bytes))

	errs = a.do(local.op(hwio.OpWrite, revoked), signal(2), &hwio.Op{Kind: hwio.OpFlush}, local.op(hwio.OpWrite, good))
	assert.ErrorIs(t, errs[0], hwio.ErrAccess)
	assert.Equal(t, []error{errEarlierWrite, errEarlierWrite, nil}, errs[1:])
	assert.NoError(t, a.do(signal(3))[0])

	group.Wait()
	b.expect(hwio.Frame{Header: hwio.Header{A: 1}}, hwio.Frame{Header: hwio.Header{A: 3}})
}

func TestQueuePairThatCannotBeBuiltIsTriedAgainLater(t *testing.T) {
	needDevices(t)
	for name, spoil := range map[string]func(a, b *oneSided) *end{
		"initiator": func(a, _ *oneSided) *end { return &a.origin.end },
		"target":    func(_, b *oneSided) *end { return &b.target.end },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := connectRC(t)
			memory, local := make([]byte, 64), register(t, a, 64)
			w, faulty := expose(t, b, memory, hwio.ReadWrite), spoil(a.inner().oneSided, b.inner().oneSided)
			setReads := func(n uint8) {
				locked(a, func(c *conn) { c.oneSided.origin.warned = true })
				faulty.conn.port.mu.Lock()
				defer faulty.conn.port.mu.Unlock()
				faulty.path.ReadsOut, faulty.warned = n, true
			}
			write := func() []error { return a.do(local.op(hwio.OpWrite, w), &hwio.Op{Kind: hwio.OpFlush}) }

			setReads(0)
			for _, err := range append(write(), a.do(&hwio.Op{Kind: hwio.OpSignal})...) {
				assert.ErrorIs(t, err, hwio.ErrRetry)
			}
			exchange(a, b, frame(1, 8))
			assert.Equal(t, make([]byte, 64), memory)

			setReads(1)
			untilLocked(t, a, "a build is allowed again", func(c *conn) bool { return c.oneSided.origin.unbuildable == nil })
			assert.Equal(t, []error{nil, nil}, write())
			assert.Equal(t, local.bytes, memory)
		})
	}
}

func TestSlowBuildHoldsUpNoFrame(t *testing.T) {
	a, b := connectRC(t)
	proceed := make(chan struct{})
	locked(a, func(c *conn) {
		c.oneSided.origin.aside(func() error { <-proceed; return nil }, func(error) {})
	})
	exchange(a, b, frame(1, 8))
	close(proceed)
	assert.NoError(t, a.do(&hwio.Op{Kind: hwio.OpFlush})[0])
}

func TestCloseDuringABuildLeavesNoQueuePair(t *testing.T) {
	needDevices(t)
	left, right := openOn(t, rc, "rxe0"), openOn(t, rc, "rxe1")
	live := func() uint64 { return ibv.Successes("ibv_create_qp") - ibv.Successes("ibv_destroy_qp") }
	before := live()
	a, b := connect(t, left, right)
	locked(a, func(c *conn) {
		c.oneSided.initiator.start(&hwio.Op{Kind: hwio.OpFlush})
		c.advance()
		require.NotNil(t, c.oneSided.origin.job)
		c.close()
	})
	assert.ErrorIs(t, b.awaitEnd(), io.EOF)
	require.NoError(t, errors.Join(left.Close(), right.Close()))
	assert.Equal(t, before, live())
}

func TestCloseDoesNotWaitForABuild(t *testing.T) {
	a, b := connectRC(t)
	held, proceed := make(chan struct{}), make(chan struct{})
	locked(a, func(c *conn) {
		c.oneSided.origin.aside(func() error {
			close(held)
			<-proceed
			return nil
		}, func(error) { t.Error("a closed connection went on with its build") })
		<-held
		c.close()
	})
	assert.ErrorIs(t, b.awaitEnd(), io.EOF)
	close(proceed)
	untilLocked(t, a, "the connection is gone", func(c *conn) bool { return c.phase == gone })
}

func TestManyRebuildsInARow(t *testing.T) {
	a, b := connectRC(t)
	local, revoked := register(t, a, 8), expose(t, b, make([]byte, 8), hwio.ReadOnly)
	require.NoError(t, revoked.Close())
	var ops []*hwio.Op
	for range buildsPerTick + 5 {
		ops = append(ops, local.op(hwio.OpRead, revoked))
	}
	for _, err := range a.do(ops...) {
		assert.ErrorIs(t, err, hwio.ErrAccess)
	}
}

func TestSignalsWaitForASlowReceiver(t *testing.T) {
	a, b := connectRC(t)
	var ops []*hwio.Op
	var want []hwio.Frame
	for i := range 4 * endDepth {
		ops, want = append(ops, &hwio.Op{Kind: hwio.OpSignal, Header: frame(i, 0).Header}), append(want, frame(i, 0))
	}
	var group sync.WaitGroup
	group.Go(func() { assert.Equal(t, make([]error, len(ops)), a.do(ops...)) })
	untilLocked(t, b, "the signals pile up", func(c *conn) bool { return len(c.oneSided.target.signals) == endDepth })
	b.expect(want...)
	group.Wait()
}

func TestLongOperationIsCut(t *testing.T) { forRDMA(t, testLongOperationIsCut) }

func testLongOperationIsCut(t *testing.T, tr transport) {
	a, b := connect(t, openOn(t, tr, "rxe0"), openOn(t, tr, "rxe1"))
	locked(a, func(c *conn) { c.oneSided.initiator.maxRequest = 1000 })
	local, memory := register(t, a, 50_001), make([]byte, 50_001)
	w := expose(t, b, memory, hwio.ReadWrite)
	assert.Equal(t, []error{nil, nil}, a.do(local.op(hwio.OpWrite, w), &hwio.Op{Kind: hwio.OpFlush}))
	assert.True(t, bytes.Equal(local.bytes, memory))
	require.NoError(t, w.Close())
	assert.ErrorIs(t, a.do(local.op(hwio.OpRead, w))[0], hwio.ErrAccess)
}

func TestOperationsEndWithTheirConnection(t *testing.T) {
	forRDMA(t, testOperationsEndWithTheirConnection)
}

func testOperationsEndWithTheirConnection(t *testing.T, tr transport) {
	a, b := connect(t, openOn(t, tr, "rxe0"), openOn(t, tr, "rxe1"))
	local, w := register(t, a, 8), expose(t, b, make([]byte, 8), hwio.ReadOnly)
	require.NoError(t, b.Close())
	assert.ErrorIs(t, a.do(local.op(hwio.OpRead, w))[0], io.EOF)
	assert.NoError(t, w.Close())
	_, err := b.Conn.(hwio.RDMA).Expose(host(make([]byte, 8)), hwio.ReadOnly)
	assert.ErrorIs(t, err, hwio.ErrClosed)
}

func TestLocalMemoryIsChecked(t *testing.T) {
	a, b := connectRC(t)
	domain, w := a.Conn.(hwio.RDMA).Domain(), expose(t, b, make([]byte, 4096), hwio.ReadWrite)
	_, err := domain.Register(hwio.Memory{Bytes: make([]byte, 8), Kind: hwio.Host})
	assert.ErrorIs(t, err, hwio.ErrUnsupported)

	stray := register(t, a, 8).op(hwio.OpRead, w)
	stray.Local = make([]byte, 8)
	assert.ErrorContains(t, a.do(stray)[0], "not registered")

	constant := registered{}
	constant.bytes, err = unix.Mmap(-1, 0, 4096, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { assert.NoError(t, unix.Munmap(constant.bytes)) }()
	constant.registration, err = domain.Register(host(constant.bytes))
	require.NoError(t, err)
	defer constant.registration.Close()
	errs := a.do(constant.op(hwio.OpWrite, w), constant.op(hwio.OpRead, w))
	assert.NoError(t, errs[0])
	assert.ErrorContains(t, errs[1], "read-only")
}

func TestLockedMemoryLimitIsNamed(t *testing.T) {
	needVM(t)
	a, b := connectRC(t)
	unused, peer := openOn(t, rc, "rxe0"), openOn(t, rc, "rxe1")
	links := loopbackLinks(t)
	defer links[0].socket.Close()
	defer links[1].socket.Close()

	var before unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &before))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: before.Max}))
	var errs [3]error
	var group sync.WaitGroup
	group.Go(func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with its lesser rights
		header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
		assert.NoError(t, unix.Capget(&header, &sets[0]))
		sets[0].Effective &^= 1 << unix.CAP_IPC_LOCK
		assert.NoError(t, unix.Capset(&header, &sets[0]))

		rdma := a.Conn.(hwio.RDMA)
		_, errs[0] = rdma.Domain().Register(host(make([]byte, 1<<20)))
		_, errs[1] = rdma.Expose(host(make([]byte, 1<<20)), hwio.ReadOnly)
		_, errs[2] = unused.Connect(t.Context(), links[0])
	})
	_, err := peer.Connect(t.Context(), links[1])
	assert.ErrorContains(t, err, "at the peer")
	group.Wait()
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &before))
	for _, err := range errs {
		assert.ErrorContains(t, err, "locked-memory limit (RLIMIT_MEMLOCK, ulimit -l) is 64 KiB")
	}

	exchange(a, b, frame(1, 8))
	x, y := connect(t, unused, peer)
	exchange(x, y, frame(1, 8))
}
