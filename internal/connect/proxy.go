package connect

import (
	"net"
	"strings"
)

// The kernel names the process at the other end of a Unix socket, which may be a
// proxy. So with failover a dialler gives its socket a random name, and each hello says
// what its sender sees. They agree only if nothing is in between, and unlike PIDs they
// do so across namespaces.
const socketPrefix = "@tagwire-dial-"

// diallerSocket returns the name of the dialling end, if a worker gave it one.
func (ch *channel) diallerSocket() string {
	socket, ok := ch.socket.(*net.UnixConn)
	if !ok {
		return ""
	}
	addr := socket.RemoteAddr()
	if ch.dialler {
		addr = socket.LocalAddr()
	}
	if addr == nil || !strings.HasPrefix(addr.String(), socketPrefix) {
		return ""
	}
	return addr.String()
}
