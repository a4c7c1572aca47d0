package journal

import (
	"errors"
	"slices"
	"sync"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/completion"
)

var errHostGone = errors.New("the lane that carried it broke")

// mux is a connection that its own lane, the host, shares with the tunnels of
// others. It is the host's carrier.
//
// The lanes may be on different CQs, so they post under a lock, straight into
// the connection: a frame that a tunnel has taken has left the process like any
// other. Only the host polls and arms, and it rings the others.
type mux struct {
	// These never change.
	conn        hwio.Conn
	lane, lanes int
	dialler     bool
	report      func(Event)

	sink hwio.Sink // of the host's Poll in progress

	mu      sync.Mutex // guards the rest, the tunnels, and every use of conn
	host    sender
	tunnels []*tunnel // the latest of each lane
	number  uint64    // of the latest tunnel
	unused  int       // tunnels that nobody has attached or closed
	closed  bool
	err     error         // from Post; it ends the mux once the input has been read
	armed   hwio.Interest // what the host sleeps on; 0 while it polls

	line    []*sender // those with frames to post; the first may be inside one
	quota   int       // frames left in the first one's turn; 0 before it begins
	full    bool      // conn refused the first one
	writing *sender   // whose frames the peer expects next
	marker  [1]hwio.Frame

	toHost  bool    // whose frames arrive next,
	reading *tunnel // or nil for a tunnel that is gone
}

// sender is a lane that posts on a mux.
type sender struct {
	marker hwio.Header // the kindSwitch that goes before its frames
	bell   *hwio.Bell  // nil until attached
}

func (s *sender) ring() {
	if s.bell != nil {
		s.bell.Ring()
	}
}

func newMux(j *Journal) *mux {
	m := &mux{conn: j.carrier, lane: j.lane, lanes: j.lanes, dialler: j.identity.dialler, report: j.report, toHost: true, err: j.fault}
	m.host = sender{hwio.Header{Kind: kindSwitch}, j.bell}
	m.writing = &m.host
	if j.out.midFrame || j.out.hasDue() {
		m.line, m.quota = []*sender{&m.host}, 1
	}
	completion.StopDeferring(j.bell)
	j.bell.Heat() // to be armed through the mux
	return m
}

func (m *mux) Caps() hwio.Caps       { return m.conn.Caps() }
func (*mux) Attach(*hwio.Bell) error { return nil }

func (m *mux) Post(frames []hwio.Frame) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.post(&m.host, frames)
}

// post gives each sender a turn of one batch, so that bulk data on one lane
// cannot starve another.
func (m *mux) post(s *sender, frames []hwio.Frame) (taken int, err error) {
	for m.err == nil && taken < len(frames) {
		if !slices.Contains(m.line, s) {
			m.line = append(m.line, s)
		}
		if m.line[0] != s {
			return taken, nil
		}
		if m.quota == 0 {
			m.quota = len(frames) - taken
		}
		batch := frames[taken:min(taken+m.quota, len(frames))]
		n := m.write(s, batch)
		taken, m.quota = taken+n, m.quota-n
		if m.full = n < len(batch); m.full {
			if m.err != nil || m.armed != 0 && m.armed&hwio.Writable == 0 {
				m.host.ring()
			}
			break
		}
		m.leaveLine(s)
	}
	return taken, m.err
}

func (m *mux) write(s *sender, frames []hwio.Frame) (taken int) {
	if m.writing != s {
		m.marker[0].Header = s.marker
		if taken, m.err = m.conn.Post(m.marker[:]); taken == 0 || m.err != nil {
			return 0
		}
		m.writing = s
	}
	taken, m.err = m.conn.Post(frames)
	return taken
}

func (m *mux) leaveLine(s *sender) {
	i := slices.Index(m.line, s)
	if i < 0 {
		return
	}
	if m.line = slices.Delete(m.line, i, i+1); i == 0 {
		m.quota, m.full = 0, false
		if len(m.line) > 0 {
			m.line[0].ring()
		}
	}
}

func (m *mux) Abandon() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.abandon(&m.host)
}

func (m *mux) abandon(s *sender) {
	if m.isFirst(s) && !m.closed {
		m.conn.Abandon()
		m.host.ring() // the connection may have output of its own now
	}
	m.leaveLine(s)
}

func (m *mux) isFirst(s *sender) bool { return len(m.line) > 0 && m.line[0] == s }

// mayPost reports whether a Post by s could take something that the last did not.
func (m *mux) mayPost(s *sender) bool {
	return m.err != nil || !slices.Contains(m.line, s) || m.isFirst(s) && !m.full
}

func (m *mux) Arm(interest hwio.Interest) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil || interest&hwio.Writable != 0 && m.mayPost(&m.host) {
		return false
	}
	interest = hwio.Readable
	if m.congested() {
		interest = 0
	}
	if m.full {
		interest |= hwio.Writable
	}
	if interest != 0 && !m.conn.Arm(interest) {
		return false
	}
	m.armed = interest | hwio.Readable
	return true
}

func (m *mux) Poll(sink hwio.Sink) (moved bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sink, m.armed = sink, 0
	if m.full && !m.isFirst(&m.host) {
		m.line[0].ring() // only a Post can tell whether there is room
	}
	if m.congested() {
		return false, nil
	}
	if moved, err = m.conn.Poll((*wireSink)(m)); !moved && err == nil {
		err = m.err
	}
	return moved, err
}

func (m *mux) Trim() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if trimmer, ok := m.conn.(hwio.Trimmer); ok {
		trimmer.Trim()
	}
}

func (m *mux) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed, m.err = true, errHostGone
	for _, t := range m.tunnels {
		t.end(errHostGone)
	}
	return m.conn.Close()
}

func (m *mux) Linger(done func()) (cut func()) {
	if lingerer, ok := m.conn.(hwio.Lingerer); ok {
		return lingerer.Linger(done)
	}
	return nil
}

// wireSink is a mux as its connection sees it, with the lock held. It lets go
// of the lock to call the host, which may post, or run another lane that does.
type wireSink mux

func (s *wireSink) Deliver(h hwio.Header, payload []byte) (more bool) {
	m := (*mux)(s)
	if h.Kind != kindSwitch && !m.toHost {
		return m.reading == nil || m.reading.put(&h, payload)
	}
	m.mu.Unlock()
	defer m.mu.Lock()
	if h.Kind == kindSwitch && m.switchTo(h) == nil {
		return true
	}
	return m.sink.Deliver(h, payload) // which refuses a bad switch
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
