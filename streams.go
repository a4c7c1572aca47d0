package tagwire

import "github.com/tagwire/tagwire/endpoint"

// Streams.
type (
	// Stream is the net.Conn that OpenStream, DialStream and the stream listeners
	// return. It also has CloseWrite and Endpoint.
	Stream = endpoint.Stream
	// StreamAddr is an address of a Stream, and leads to its endpoint.
	StreamAddr = endpoint.StreamAddr
)
