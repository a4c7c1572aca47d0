package connect

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func congestionControl(t *testing.T, socket net.Conn) (name string) {
	var err error
	control(socket, func(fd uintptr) { name, err = unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION) })
	require.NoError(t, err)
	return name
}

func TestOnlyALoopbackSocketIsOpenedWithReno(t *testing.T) {
	system := congestionControl(t, rawDial(t, rawListen(t).Addr().String()))
	if system == "reno" {
		t.Skip("every socket has reno here")
	}
	c := newWorker(t).Connector
	for addr, want := range map[string]string{"127.0.0.1:0": "reno", ":0": system} {
		a, err := parseAddress(addr)
		require.NoError(t, err)
		listener, err := c.bind(a)
		require.NoError(t, err)
		defer listener.Close()
		_, port, err := net.SplitHostPort(listener.Addr().String())
		require.NoError(t, err)
		a, err = parseAddress("127.0.0.1:" + port)
		require.NoError(t, err)
		dialled, err := c.connect(t.Context(), a, 0)
		require.NoError(t, err)
		defer dialled.Close()
		accepted, err := listener.Accept()
		require.NoError(t, err)
		defer accepted.Close()
		assert.Equal(t, []string{"reno", want}, []string{congestionControl(t, dialled), congestionControl(t, accepted)}, addr)
	}
}
