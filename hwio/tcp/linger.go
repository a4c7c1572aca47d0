package tcp

import (
	"io"
	"time"
)

// lingerTime bounds how long a closed connection waits for its peer to close.
const lingerTime = 10 * time.Second

type lingerer interface {
	io.ReadCloser
	SetReadDeadline(t time.Time) error
}

// closeAfterPeer closes a socket that has shut down its output, in the
// background. Until the peer has closed too it discards the input, which would
// otherwise reset the connection and destroy output that is still on its way.
func closeAfterPeer(socket lingerer) error {
	if err := socket.SetReadDeadline(time.Now().Add(lingerTime)); err != nil {
		return socket.Close()
	}
	go func() {
		_, _ = io.Copy(io.Discard, socket)
		_ = socket.Close()
	}()
	return nil
}
