package connect

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

// socketFile is a listener on a Unix socket, which owns the socket's file.
type socketFile struct {
	*net.UnixListener
	path string
	file fs.FileInfo // as created, to tell it from a successor's
}

// listenUnix listens at path, in place of a socket that nothing listens on.
func listenUnix(path string) (net.Listener, error) {
	// Between its bind and its listen, another worker's socket looks stale.
	defer lockDirectory(filepath.Dir(path))()

	if err := removeStale(path); err != nil {
		return nil, err
	}
	ln, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	file, err := os.Lstat(path)
	if err != nil {
		return nil, errors.Join(err, ln.Close())
	}
	ln.SetUnlinkOnClose(false)
	return &socketFile{ln, path, file}, nil
}

// removeStale leaves what it is unsure of for bind to report.
func removeStale(path string) error {
	file, err := os.Lstat(path)
	if err != nil {
		return nil
	}
	if file.Mode().Type() != fs.ModeSocket {
		return errors.New("the path exists and is not a socket")
	}
	probe, err := net.DialTimeout("unix", path, lingerTime)
	switch {
	case err == nil:
		return probe.Close()
	case isRefused(err):
		return os.Remove(path)
	}
	return nil
}

func (s *socketFile) Addr() net.Addr { return unixAddr(s.path) }

// Close removes the file first: while the socket is live, no worker replaces it.
func (s *socketFile) Close() error {
	var removeErr error
	if now, err := os.Lstat(s.path); err == nil && os.SameFile(now, s.file) {
		removeErr = os.Remove(s.path)
	}
	return errors.Join(removeErr, s.UnixListener.Close())
}
