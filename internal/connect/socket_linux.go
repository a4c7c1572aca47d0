//go:build !tagwire_portable

package connect

import (
	"crypto/rand"
	"errors"
	"io"
	"net"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

// fileSocket returns the channel's socket if it can carry descriptors.
func (ch *channel) fileSocket() (*net.UnixConn, bool) {
	socket, ok := ch.socket.(*net.UnixConn)
	return socket, ok && ch.tls == nil
}

// lend returns the link as its transport should see it.
func (l *link) lend() hwio.Link {
	if socket, ok := l.ch.fileSocket(); ok {
		return fileLink{l, socket}
	}
	return l
}

// fileLink is a link that implements hwio.FileLink.
type fileLink struct {
	*link
	files *net.UnixConn
}

func (l fileLink) SendFile(fd int) error {
	return l.whileOpen(func() error {
		// So short a message is written whole or not at all.
		_, _, err := l.files.WriteMsgUnix(l.ch.frame(kindFile, nil), unix.UnixRights(fd), nil)
		return l.ch.explain(err)
	})
}

func (l fileLink) RecvFile() (int, error) {
	p, err := l.next()
	if err != nil {
		return noFile, err
	}
	if p.fd == noFile {
		return noFile, errors.New("no descriptor arrived: the peer sent none, or this process is at its limit")
	}
	return p.fd, nil
}

// recvParcel reads a message, with its descriptor if it is of kindFile.
func (ch *channel) recvParcel() (kind, parcel, error) {
	socket, ok := ch.fileSocket()
	if !ok {
		k, body, err := ch.recv()
		return k, parcel{body, noFile}, err
	}
	r := rightsReader{socket, noFile}
	k, body, err := ch.recvFrom(&r)
	if r.fd != noFile && (err != nil || k != kindFile) {
		closeFile(r.fd)
		r.fd = noFile
	}
	return k, parcel{body, r.fd}, err
}

// rightsReader keeps the first descriptor that it meets, and closes the rest.
type rightsReader struct {
	socket *net.UnixConn
	fd     int
}

func (r *rightsReader) Read(p []byte) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := r.socket.ReadMsgUnix(p, control) // sets close-on-exec
	if err != nil {
		return 0, err
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlSize]) // written by the kernel
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i]) // fails for other kinds of message
		for _, fd := range fds {
			if r.fd == noFile {
				r.fd = fd
			} else {
				closeFile(fd)
			}
		}
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func closeFile(fd int) { _ = unix.Close(fd) }

// credentials asks the kernel who is at the other end of socket.
func credentials(socket *net.UnixConn) hwio.Credentials {
	found := hwio.Credentials{UID: -1}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				found = hwio.Credentials{UID: int(cred.Uid), PID: int(cred.Pid)}
			}
		})
	}
	return found
}

// nameSocket names a Unix socket that has yet to connect. If that is refused, the
// peer's exit only looks like a cut.
func nameSocket(fd uintptr) {
	_ = unix.Bind(int(fd), &unix.SockaddrUnix{Name: socketPrefix + rand.Text()})
}

// bindToDevice makes a socket use that interface whatever the routes prefer.
// Before Linux 5.7 it needs privilege, and the source address must do alone.
func bindToDevice(fd int, name string) {
	_ = unix.BindToDevice(fd, name)
	// A port that bind picks is lost to every other peer. One that connect picks is not.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
}

// sharePort lets a listener take the port that a dialling socket was given.
func sharePort(fd int) { _ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) }
