//go:build !tagwire_portable

package shm

import (
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

const loanBytes = 100_000

// needReadv skips where a ptrace policy keeps a child from reading its parent.
func needReadv(t testing.TB, c *child) {
	c.echoes(t) // so that it has finished connecting
	if err := c.CanLend(false); err != nil {
		unavailable(t, "process_vm_readv", err)
	}
}

// echoes checks that frames of all sizes make the round trip.
func (c *child) echoes(t testing.TB) {
	for _, size := range []int{0, 8, 33, 4096, maxPayloadBytes} {
		got, err := c.call(t, hwio.Header{Kind: doEcho}, pattern(size, 3))
		require.NoError(t, err)
		require.Equal(t, pattern(size, 3), got)
	}
}

// lendTo has the child read a loan.
func (c *child) lendTo(t *testing.T, mapped bool) error {
	m := hostMemory(pattern(loanBytes, 0))
	if mapped {
		m = newSegment(t, m.Bytes).memory()
	}
	loan, err := c.Lend(m)
	if err != nil {
		return err
	}
	_, err = c.call(t, hwio.Header{Kind: doBorrow, A: loanBytes}, loan.Ticket())
	require.Equal(t, err == nil, loan.Recall())
	return err
}

// lends checks that a loan by the child arrives.
func (c *child) lends(t *testing.T, mapped bool) {
	ticket, err := c.borrowFrom(t, loanBytes, mapped)
	require.NoError(t, err)
	got, err := fetch(c.end, ticket, loanBytes)
	require.NoError(t, err)
	require.Equal(t, pattern(loanBytes, 0), got)
}

// namespaces starts a child in new ones, as this same user.
func namespaces(flags uintptr) syscall.SysProcAttr {
	if os.Geteuid() == 0 && flags&syscall.CLONE_NEWUSER == 0 {
		return syscall.SysProcAttr{Cloneflags: flags}
	}
	return syscall.SysProcAttr{
		Cloneflags:  flags | syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 7, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 7, HostID: os.Getegid(), Size: 1}},
	}
}

// bothWays runs test with each way of meeting.
func bothWays(t *testing.T, test func(t *testing.T, files bool)) {
	t.Run("abstract name", func(t *testing.T) { test(t, false) })
	t.Run("socket pair", func(t *testing.T) { test(t, true) })
}

func TestSecondProcess(t *testing.T) {
	bothWays(t, func(t *testing.T, files bool) {
		c := spawn{files: files}.start(t)
		assert.Equal(t, hwio.Credentials{UID: os.Geteuid(), PID: c.process.Pid}, c.Credentials())
		needReadv(t, c)
		for _, mapped := range []bool{false, true} {
			require.NoError(t, c.lendTo(t, mapped))
			c.lends(t, mapped)
		}
	})
}

func TestKilledPeer(t *testing.T) {
	c := spawn{}.start(t)
	needReadv(t, c)
	ticket, err := c.borrowFrom(t, loanBytes, false)
	require.NoError(t, err)
	c.send(t, hwio.Header{Kind: doEcho}, []byte("last words"))
	require.Eventually(t, func() bool { _, ok := c.rx.peek(); return ok }, patience, patience/30_000)
	c.stop()

	_, err = fetch(c.end, ticket, loanBytes)
	require.Error(t, err)
	require.ErrorIs(t, c.failure(), io.EOF)
	require.Len(t, c.frames, 1)
	assert.Equal(t, "last words", string(c.frames[0].Payload))
	_, err = c.Post(make([]hwio.Frame, 1))
	assert.ErrorIs(t, err, io.EOF)
}

func TestDifferentUser(t *testing.T) {
	bothWays(t, func(t *testing.T, files bool) {
		uid := os.Geteuid() + 4321
		user := syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
		c := spawn{attributes: user, files: files}.start(t)
		c.echoes(t)
		assert.Equal(t, uid, c.Credentials().UID)
		for _, mapped := range []bool{false, true} {
			require.ErrorIs(t, c.CanLend(mapped), errOtherUser)
			require.ErrorIs(t, c.lendTo(t, mapped), errOtherUser)
			_, err := c.borrowFrom(t, loanBytes, mapped)
			require.ErrorContains(t, err, "different users")
		}
		_, err := c.Share(newSegment(t, nil), hwio.ReadOnly)
		require.ErrorIs(t, err, hwio.ErrUnsupported)

		// Root could read that process, but must not do so at its bidding.
		var forged [ticketBytes]byte
		(&ticket{open: 2, size: 1}).encode(&forged)
		_, err = c.Borrow(forged[:], 1)
		require.ErrorIs(t, err, errOtherUser)
	})
}

func TestPIDAndIPCNamespaces(t *testing.T) {
	bothWays(t, func(t *testing.T, files bool) {
		c := spawn{attributes: namespaces(syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC), files: files}.start(t)
		c.echoes(t)
		require.ErrorIs(t, c.CanLend(false), errHiddenPID)
		require.NoError(t, c.lendTo(t, true))
		c.lends(t, false) // the parent sees the child's PID
		c.lends(t, true)
	})
}

func TestUserNamespace(t *testing.T) {
	t.Run("mapped", func(t *testing.T) {
		c := spawn{attributes: namespaces(syscall.CLONE_NEWUSER)}.start(t)
		c.echoes(t)
		require.NoError(t, c.lendTo(t, true))
		c.lends(t, true)
	})
	// Such a child sees every user, itself included, under one ID.
	t.Run("unmapped", func(t *testing.T) {
		c := spawn{attributes: syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}}.start(t)
		c.echoes(t)
		require.ErrorIs(t, c.CanLend(true), errOtherUser)
	})
}

func TestNetworkNamespace(t *testing.T) {
	t.Run("socket pair", func(t *testing.T) {
		c := spawn{attributes: namespaces(syscall.CLONE_NEWNET), files: true}.start(t)
		c.echoes(t)
		c.lends(t, true)
	})
	t.Run("abstract name", func(t *testing.T) {
		c, err := spawn{attributes: namespaces(syscall.CLONE_NEWNET)}.try(t)
		require.Error(t, err)
		assert.Contains(t, c.stop(), "outside this network namespace")
	})
}

func TestSeccomp(t *testing.T) {
	refused := func(t *testing.T, c *child) {
		err := c.CanLend(false)
		require.ErrorIs(t, err, syscall.EPERM)
		require.ErrorIs(t, err, hwio.ErrUnsupported)
		require.ErrorContains(t, err, "seccomp")
		require.Equal(t, err, c.lendTo(t, false))
		require.NoError(t, c.lendTo(t, true))
		c.echoes(t)
	}
	t.Run("before connecting", func(t *testing.T) {
		c := spawn{seccomp: true}.start(t)
		c.echoes(t)
		refused(t, c)
	})
	t.Run("after connecting", func(t *testing.T) {
		c := spawn{}.start(t)
		needReadv(t, c)
		require.NoError(t, c.lendTo(t, false))
		_, err := c.call(t, hwio.Header{Kind: doSeccomp}, nil)
		require.NoError(t, err)
		require.ErrorContains(t, c.lendTo(t, false), "operation not permitted")
		refused(t, c)
	})
}
