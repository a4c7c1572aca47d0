package failover

import (
	"errors"
	"slices"
	"sync"

	"github.com/tagwire/tagwire/hwio"
)

var errHostGone = errors.New("the lane that carried it broke")

// trunk is a connection that its own lane, the host, shares with the tunnels of
// others. It is the host's carrier.
//
// The lanes may be on different CQs, so they post under a lock, straight into
// the connection: a frame that a tunnel has taken has left the process like any
// other. Only the host polls and arms, and it rings the others.
type trunk struct {
	// These never change.
	conn     hwio.Conn
	lane     int
	dialler  bool
	observer observer

	sink hwio.Sink // of the host's Poll in progress

	mu      sync.Mutex // guards the rest, the tunnels, and every use of conn
	host    sender
	tunnels []*tunnel // the latest of each lane
	number  uint64    // of the latest tunnel
	unused  int       // tunnels that nobody has attached or closed
	closed  bool
	err     error         // from Post; it ends the trunk once the input has been read
	armed   hwio.Interest // what the host sleeps on; 0 while it polls

	line    []*sender // those with frames to post; the first may be inside one
	quota   int       // frames left in the first one's turn; 0 before it begins
	full    bool      // conn refused the first one
	writing *sender   // whose frames the peer expects next
	marker  [1]hwio.Frame

	toHost  bool    // whose frames arrive next,
	reading *tunnel // or nil for a tunnel that is gone
}

// sender is a lane that posts on a trunk.
type sender struct {
	marker hwio.Header // the kindSwitch that goes before its frames
	bell   *hwio.Bell  // nil until attached
}

func (s *sender) ring() {
	if s.bell != nil {
		s.bell.Ring()
	}
}

func newTrunk(j *Journal) *trunk {
	w := &trunk{conn: j.carrier, lane: j.lane, dialler: j.identity.dialler, observer: j.observer, toHost: true, err: j.fault}
	w.host = sender{hwio.Header{Kind: kindSwitch}, j.bell}
	w.writing = &w.host
	if j.out.midFrame || j.out.hasDue() {
		w.line, w.quota = []*sender{&w.host}, 1
	}
	j.bell.Heat() // to be armed through the trunk
	return w
}

func (w *trunk) Caps() hwio.Caps       { return w.conn.Caps() }
func (*trunk) Attach(*hwio.Bell) error { return nil }

func (w *trunk) Post(frames []hwio.Frame) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.post(&w.host, frames)
}

// post gives each sender a turn of one batch, so that bulk data on one lane
// cannot starve another.
func (w *trunk) post(s *sender, frames []hwio.Frame) (taken int, err error) {
	for w.err == nil && taken < len(frames) {
		if !slices.Contains(w.line, s) {
			w.line = append(w.line, s)
		}
		if w.line[0] != s {
			return taken, nil
		}
		if w.quota == 0 {
			w.quota = len(frames) - taken
		}
		batch := frames[taken:min(taken+w.quota, len(frames))]
		n := w.write(s, batch)
		taken, w.quota = taken+n, w.quota-n
		if w.full = n < len(batch); w.full {
			if w.err != nil || w.armed != 0 && w.armed&hwio.Writable == 0 {
				w.host.ring()
			}
			break
		}
		w.leaveLine(s)
	}
	return taken, w.err
}

func (w *trunk) write(s *sender, frames []hwio.Frame) (taken int) {
	if w.writing != s {
		w.marker[0].Header = s.marker
		if taken, w.err = w.conn.Post(w.marker[:]); taken == 0 || w.err != nil {
			return 0
		}
		w.writing = s
	}
	taken, w.err = w.conn.Post(frames)
	return taken
}

func (w *trunk) leaveLine(s *sender) {
	i := slices.Index(w.line, s)
	if i < 0 {
		return
	}
	if w.line = slices.Delete(w.line, i, i+1); i == 0 {
		w.quota, w.full = 0, false
		if len(w.line) > 0 {
			w.line[0].ring()
		}
	}
}

func (w *trunk) Abandon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.abandon(&w.host)
}

func (w *trunk) abandon(s *sender) {
	if w.isFirst(s) && !w.closed {
		w.conn.Abandon()
		w.host.ring() // the connection may have output of its own now
	}
	w.leaveLine(s)
}

func (w *trunk) isFirst(s *sender) bool { return len(w.line) > 0 && w.line[0] == s }

// mayPost reports whether a Post by s could take something that the last did not.
func (w *trunk) mayPost(s *sender) bool {
	return w.err != nil || !slices.Contains(w.line, s) || w.isFirst(s) && !w.full
}

func (w *trunk) Arm(interest hwio.Interest) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil || interest&hwio.Writable != 0 && w.mayPost(&w.host) {
		return false
	}
	interest = hwio.Readable
	if w.congested() {
		interest = 0
	}
	if w.full {
		interest |= hwio.Writable
	}
	if interest != 0 && !w.conn.Arm(interest) {
		return false
	}
	w.armed = interest | hwio.Readable
	return true
}

func (w *trunk) Poll(sink hwio.Sink) (moved bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sink, w.armed = sink, 0
	if w.full && !w.isFirst(&w.host) {
		w.line[0].ring() // only a Post can tell whether there is room
	}
	if w.congested() {
		return false, nil
	}
	if moved, err = w.conn.Poll((*wireSink)(w)); !moved && err == nil {
		err = w.err
	}
	return moved, err
}

func (w *trunk) Trim() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if trimmer, ok := w.conn.(hwio.Trimmer); ok {
		trimmer.Trim()
	}
}

func (w *trunk) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed, w.err = true, errHostGone
	for _, t := range w.tunnels {
		t.end(errHostGone)
	}
	return w.conn.Close()
}

func (w *trunk) Linger(done func()) (cut func()) {
	if lingerer, ok := w.conn.(hwio.Lingerer); ok {
		return lingerer.Linger(done)
	}
	return nil
}

// wireSink is a trunk as its connection sees it, with the lock held. It lets go
// of the lock to call the host, which may post, or run another lane that does.
type wireSink trunk

func (s *wireSink) Deliver(h hwio.Header, payload []byte) (more bool) {
	w := (*trunk)(s)
	if h.Kind != kindSwitch && !w.toHost {
		return w.reading == nil || w.reading.put(&h, payload)
	}
	w.mu.Unlock()
	defer w.mu.Lock()
	if h.Kind == kindSwitch && w.switchTo(h) == nil {
		return true
	}
	return w.sink.Deliver(h, payload) // which refuses a bad switch
}

func (s *wireSink) Reserve(h hwio.Header, size int) []byte {
	if !s.toHost {
		return nil
	}
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.sink.Reserve(h, size)
}

func (s *wireSink) Release(h hwio.Header, size int, whole bool) {
	s.mu.Unlock()
	defer s.mu.Lock()
	s.sink.Release(h, size, whole)
}

func (s *wireSink) Complete(op *hwio.Op, err error) {
	s.mu.Unlock()
	defer s.mu.Lock()
	s.sink.Complete(op, err)
}
