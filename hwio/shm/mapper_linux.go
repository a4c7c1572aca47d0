//go:build !tagwire_portable

package shm

import (
	"encoding/binary"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/tagwire/tagwire/hwio"
)

// The process maps this much for all of its peers together. The Go runtime dies
// if it finds no mappings (65,530 by default) or no address space left.
const (
	maxProcessSegments     = 16 << 10
	maxProcessSegmentBytes = 16 << 40
)

var (
	processSegments, processSegmentBytes atomic.Int64

	errProcessSegments = fmt.Errorf("%w: a process maps at most %d segments and %d TiB of its peers",
		hwio.ErrTooLarge, maxProcessSegments, maxProcessSegmentBytes>>40)
)

func (l *lender) Share(s hwio.Segment, access hwio.Access) ([]byte, error) {
	if access != hwio.ReadOnly && access != hwio.ReadWrite {
		return nil, fmt.Errorf("%w: a segment is shared ReadOnly or ReadWrite", hwio.ErrAccess)
	}
	if err := l.CanLend(true); err != nil {
		return nil, err
	}
	handle, err := l.exports.share(s, access)
	if err != nil {
		return nil, err
	}
	return binary.LittleEndian.AppendUint64(nil, handle), nil
}

func (l *lender) Map(handle []byte) (hwio.Mapping, error) {
	if err := l.enter(); err != nil {
		return nil, err
	}
	defer l.file.release()
	if len(handle) != 8 {
		return nil, fmt.Errorf("%w: a segment handle of %d bytes", hwio.ErrProtocol, len(handle))
	}
	m, err := l.imports.hold(binary.LittleEndian.Uint64(handle))
	if err != nil {
		return nil, err
	}
	return &view{mapping: m}, nil
}

// view is one caller's hold on a peer's segment.
type view struct {
	mapping *mapping
	closed  atomic.Bool
}

func (v *view) Bytes() []byte { return v.mapping.bytes[hwio.SegmentHeader:] }

func (v *view) Access() hwio.Access { return v.mapping.access }

func (v *view) Live() bool {
	fence() // the load could otherwise pass the access that it vouches for
	return !v.closed.Load() && live(v.mapping)
}

func (v *view) Close() {
	if !v.closed.Swap(true) {
		v.mapping.release()
	}
}

func live(segment *mapping) bool { return liveWord(segment.bytes).Load() == 1 }

// mapSegment maps a peer's segment of at most limit bytes. The caller keeps fd.
func mapSegment(fd int, access hwio.Access, limit int64) (*mapping, error) {
	size, err := sealedSize(fd, sizeSeals)
	switch {
	case err != nil:
		return nil, err
	case size < hwio.SegmentHeader:
		return nil, fmt.Errorf("%w: a segment of %d bytes has no header", hwio.ErrProtocol, size)
	case size > min(limit, math.MaxInt):
		return nil, errPeerSegments
	}
	refund := func() {
		processSegments.Add(-1)
		processSegmentBytes.Add(-size)
	}
	count, bytes := processSegments.Add(1), processSegmentBytes.Add(size)
	if count > maxProcessSegments || bytes > maxProcessSegmentBytes {
		refund()
		return nil, errProcessSegments
	}
	m, err := newMapping(fd, int(size), access, segmentsDivisor)
	if err != nil {
		refund()
		return nil, err
	}
	m.unmapped = refund
	return m, nil
}
