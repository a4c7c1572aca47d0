package lane

import "github.com/tagwire/tagwire/hwio"

// Placer is a host that knows where the payloads of some of its own frames go,
// so that a transport can read them straight there. Only a lane that shares the
// host's turn asks it.
type Placer interface {
	// Place is hwio.Sink.Reserve. Having placed a frame once, it must go on doing so.
	Place(h hwio.Header, size int) []byte
	// Placed is hwio.Sink.Release. A whole frame is not also passed to Host.Frame.
	Placed(h hwio.Header, size int, whole bool)
}

func (l *Lane) place(h hwio.Header, size int) (place []byte) {
	if l.direct && l.Placer != nil {
		place = l.Placer.Place(h, size)
	}
	return place
}

func (l *Lane) placed(h hwio.Header, size int, whole bool) {
	if whole {
		l.counters.FramesReceived++
		l.counters.BytesReceived += uint64(size)
	}
	l.Placer.Placed(h, size, whole)
}

// TryPost is TryMessage for a frame of any kind, whose payload so needs no copy.
func (l *Lane) TryPost(h hwio.Header, payload []byte) bool {
	o := &l.out
	if !l.direct || o.queue.Len() > 0 || !l.canPost() {
		return false
	}
	defer l.ref.Supervise()
	o.lone[0] = hwio.Frame{Header: h, Payload: payload}
	taken, err := l.conn.Post(o.lone[:])
	if o.lone[0] = (hwio.Frame{}); taken == 0 { // TryMessage counts on a clear header
		l.stall(err)
		return false
	}
	l.counters.FramesSent++
	l.counters.BytesSent += uint64(len(payload))
	return true
}
