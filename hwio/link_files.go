package hwio

// FileLink is a [Link] that can also carry file descriptors, as one over a
// cleartext Unix socket can. Either both sides of a link implement it or
// neither does. Descriptors keep their order with the link's messages.
type FileLink interface {
	// SendFile passes a duplicate of fd to the peer's RecvFile. The caller keeps
	// fd.
	SendFile(fd int) error
	// RecvFile returns the peer's next descriptor, which is close-on-exec and
	// which the caller owns. It may refer to anything.
	RecvFile() (fd int, err error)
}
