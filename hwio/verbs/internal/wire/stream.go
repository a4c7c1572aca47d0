package wire

import "github.com/tagwire/tagwire/hwio"

// Frames travel as one stream of bytes, cut into packets anywhere, so that small
// ones share a packet and large ones span several. Each is:
//
//	0:kind(1) 1:flags(1) 2:code(2) 4:aux(4) 8:a(8) 16:b(8) 24:size(4) 28:payload
const (
	// HeaderSize is the size of an encoded [hwio.Header].
	HeaderSize = 24
	// FrameOverhead is what a frame takes in the stream beside its payload.
	FrameOverhead = HeaderSize + 4
	// MaxPayload is the largest payload of a frame, in bytes.
	MaxPayload = hwio.MinPayload
)

// PutHeader encodes h in dst.
func PutHeader(dst []byte, h hwio.Header) {
	_ = dst[HeaderSize-1]
	dst[0], dst[1] = h.Kind, h.Flags
	order.PutUint16(dst[2:], h.Code)
	order.PutUint32(dst[4:], h.Aux)
	order.PutUint64(dst[8:], h.A)
	order.PutUint64(dst[16:], h.B)
}

// Header decodes the first HeaderSize bytes of b.
func Header(b []byte) hwio.Header {
	_ = b[HeaderSize-1]
	return hwio.Header{
		Kind: b[0], Flags: b[1], Code: order.Uint16(b[2:]), Aux: order.Uint32(b[4:]),
		A: order.Uint64(b[8:]), B: order.Uint64(b[16:]),
	}
}

// Cutter turns frames into pieces of the stream.
type Cutter struct {
	Frames []hwio.Frame // those not yet wholly read
	offset int          // into the encoding of Frames[0]
}

// Read fills as much of dst as it can.
func (c *Cutter) Read(dst []byte) (n int) {
	for len(c.Frames) > 0 && n < len(dst) {
		frame := &c.Frames[0]
		var copied int
		if c.offset < FrameOverhead {
			var prefix [FrameOverhead]byte
			PutHeader(prefix[:], frame.Header)
			order.PutUint32(prefix[HeaderSize:], uint32(len(frame.Payload)))
			copied = copy(dst[n:], prefix[c.offset:])
		} else {
			copied = copy(dst[n:], frame.Payload[c.offset-FrameOverhead:])
		}
		n += copied
		if c.offset += copied; c.offset == FrameOverhead+len(frame.Payload) {
			c.Frames, c.offset = c.Frames[1:], 0
		}
	}
	return n
}

// WholeFrames counts the frames that end within the first n bytes of their stream.
func WholeFrames(frames []hwio.Frame, n int) int {
	for i := range frames {
		if n -= FrameOverhead + len(frames[i].Payload); n < 0 {
			return i
		}
	}
	return len(frames)
}

// Inbox puts the stream together again. It grows with what it is given, so its
// owner must limit that.
type Inbox struct {
	stream []byte
	whole  int    // stream[:whole] is whole frames, with valid sizes
	spare  []byte // replaces stream at the next Take
}

// Write adds the next piece of the stream.
func (in *Inbox) Write(piece []byte) error {
	in.stream = append(in.stream, piece...)
	for rest := in.stream[in.whole:]; len(rest) >= FrameOverhead; rest = in.stream[in.whole:] {
		size := order.Uint32(rest[HeaderSize:])
		if size > MaxPayload {
			return Violation("frame of %d bytes exceeds the limit of %d", size, MaxPayload)
		}
		if len(rest) < FrameOverhead+int(size) {
			break
		}
		in.whole += FrameOverhead + int(size)
	}
	return nil
}

// Ready reports whether Take has any frames.
func (in *Inbox) Ready() bool { return in.whole > 0 }

// Take hands over the whole frames. The caller owns them until Recycle.
func (in *Inbox) Take() Frames {
	frames := in.stream[:in.whole]
	in.stream = append(in.spare, in.stream[in.whole:]...)
	in.whole, in.spare = 0, nil
	return Frames{buffer: frames}
}

// Recycle takes back the memory of frames, and empties it.
func (in *Inbox) Recycle(frames *Frames) {
	in.spare, *frames = frames.buffer[:0], Frames{}
}

// Trim gives up the memory that holds nothing.
func (in *Inbox) Trim() {
	in.spare = nil
	if len(in.stream) == 0 {
		in.stream = nil
	}
}

// Frames is a run of whole frames from an [Inbox].
type Frames struct {
	buffer []byte
	read   int
}

// Empty reports whether every frame has been read.
func (f *Frames) Empty() bool { return f.read == len(f.buffer) }

// Next returns the next frame. There must be one.
func (f *Frames) Next() (hwio.Header, []byte) {
	b := f.buffer[f.read:]
	end := FrameOverhead + int(order.Uint32(b[HeaderSize:]))
	f.read += end
	return Header(b), b[FrameOverhead:end:end]
}
