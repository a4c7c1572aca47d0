package perf

import "time"

// Pipe carries whole messages both ways. Other libraries are measured through it
// too, by the same code.
type Pipe interface {
	// Send has finished with p when it returns.
	Send(p []byte) error
	// Recv returns the next message, in buf or in memory that is valid until the
	// next call.
	Recv(buf []byte) ([]byte, error)
}

// Player is one end of a ping-pong.
type Player struct {
	pipe    Pipe
	out, in []byte
	seq     uint64 // of the next round trip
}

// NewPlayer returns a player with messages of that size.
func NewPlayer(pipe Pipe, size int) *Player {
	// Buffers that shared a cache line with another goroutine's would slow both.
	const cacheLine = 64
	room := max(size, cacheLine)
	return &Player{pipe: pipe, out: NewPayload(room)[:size], in: make([]byte, size, room)}
}

// Ping times round trips, one straight after another.
func (p *Player) Ping(m *Meter) error {
	first := p.seq
	for m.Next() {
		if err := p.send(false); err != nil {
			return err
		}
		m.Lap()
		if _, err := p.recv(); err != nil {
			return err
		}
		p.seq++
	}
	return p.finish(m, first)
}

// Wake times round trips that each follow 50 ms of quiet.
func (p *Player) Wake(m *Meter) error { return p.pingAfter(50*time.Millisecond, m) }

// Trickle times round trips that each follow a millisecond of quiet.
func (p *Player) Trickle(m *Meter) error { return p.pingAfter(time.Millisecond, m) }

func (p *Player) pingAfter(quiet time.Duration, m *Meter) error {
	first := p.seq
	for m.Next() {
		time.Sleep(quiet)
		if err := p.timeRoundTrip(m); err != nil {
			return err
		}
	}
	return p.finish(m, first)
}

// Pong answers one pass of Ping, Wake or Trickle.
func (p *Player) Pong() error {
	for {
		last, err := p.recv()
		if err != nil {
			return err
		}
		err = p.send(last)
		p.seq++
		if last || err != nil {
			return err
		}
	}
}

// finish stops the meter, and then makes the last round trip.
func (p *Player) finish(m *Meter, first uint64) error {
	messages := 2 * int64(p.seq-first)
	m.Stop(messages, messages*int64(len(p.out)))
	return p.roundTrip(true)
}

func (p *Player) timeRoundTrip(m *Meter) error {
	start := time.Now()
	err := p.roundTrip(false)
	m.trips.add(time.Since(start))
	return err
}

func (p *Player) roundTrip(last bool) error {
	if err := p.send(last); err != nil {
		return err
	}
	_, err := p.recv()
	p.seq++
	return err
}

// send gives the last message of a pass a new pattern, which recv checks whole.
func (p *Player) send(last bool) error {
	if last {
		Fill(p.out, p.seq)
	}
	Stamp(p.out, p.seq, last)
	return p.pipe.Send(p.out)
}

func (p *Player) recv() (last bool, err error) {
	got, err := p.pipe.Recv(p.in)
	if err != nil {
		return false, err
	}
	if last, err = CheckStamp(got, len(p.in), p.seq); last {
		err = CheckBody(got, p.seq)
	}
	return last, err
}
