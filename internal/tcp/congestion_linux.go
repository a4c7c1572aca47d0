package tcp

import "golang.org/x/sys/unix"

// StayLocal is for a socket whose traffic never leaves this host. That has no congestion to
// control, and BBR would pace and pause the flow. Call it before the socket connects or
// listens: once BBR has started, Linux goes on pacing under any other algorithm, and the
// timers cost a reader that is behind a third of its rate. A refusal costs only speed.
func StayLocal(fd uintptr) {
	_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
}
