//go:build !tagwire_portable

package shm

import (
	"errors"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/race"
)

// conn is one side of a connection. Its own fields belong to the goroutine that
// is using it; the lender is safe from any.
type conn struct {
	rx reader

	bell       *hwio.Bell
	mine, peer *side
	armed      hwio.Interest // what this side has asked for since the last Poll
	unread     bool          // the socket may hold messages
	recheck    *recheck      // nil until needed

	// A connection ends in this order: Post fails, Poll empties the ring and then
	// reports endErr, and from then on Poll fails at once.
	postErr, endErr, pollErr error

	tx   writer
	late lateRing

	socket      socket
	credentials hwio.Credentials
	*lender
}

var _ interface {
	hwio.Conn
	hwio.Lender
	hwio.Mapper
	hwio.Trimmer
	hwio.Neighbour
} = (*conn)(nil)

// newConn takes over the socket and the caller's hold on file.
func newConn(s socket, file *mapping, dialler bool, peer process, cookie *proof) *conn {
	me, other := 1, 0
	if dialler {
		me, other = 0, 1
	}
	shared := layoutOf(file.bytes)
	c := &conn{mine: &shared.sides[me], peer: &shared.sides[other], socket: s, credentials: peer.Credentials}
	c.rx = reader{ring: newRing(&shared.rings, other), consumed: &c.mine.consumed}
	c.tx = newWriter(newRing(&shared.rings, me), &c.peer.consumed)
	c.lender = &lender{
		file: file, mine: c.mine, peer: c.peer, process: peer, cookie: cookie,
		loans:    loans{table: &shared.loans[me]},
		borrowed: &shared.loans[other],
		exports:  exports{socket: s},
		imports:  imports{socket: s, trusted: peer.sameUser},
	}
	c.probe()
	return c
}

func (*conn) Caps() hwio.Caps {
	return hwio.Caps{
		Transport:  Name,
		Device:     "memfd",
		MaxPayload: maxPayloadBytes,
		Latency:    150 * time.Nanosecond,
		Overhead:   20 * time.Nanosecond,
		Bandwidth:  14 << 30,
	}
}

func (c *conn) Credentials() hwio.Credentials { return c.credentials }

func (c *conn) Attach(bell *hwio.Bell) error {
	if err := bell.Watch(int(c.socket)); err != nil {
		return err
	}
	c.bell, c.late.ring = bell, c.ringLate
	c.imports.attach(bell)
	return nil
}

func (c *conn) Post(frames []hwio.Frame) (taken int, err error) {
	if c.postErr != nil {
		return 0, c.postErr
	}
	if orderedStores && !c.tx.unfenced && c.tx.streak >= streamFrames {
		c.setUnfenced(true)
	}
	for taken < len(frames) && err == nil {
		var n int
		if n, err = c.tx.write(frames[taken:]); n == 0 {
			break
		}
		taken += n
		if c.peerAwaits(hwio.Readable) {
			c.ringReader()
		}
	}
	if err != nil && errors.Is(err, hwio.ErrProtocol) {
		c.fail(err)
	}
	return taken, err
}

// Abandon has nothing to undo, since a frame enters the ring whole.
func (c *conn) Abandon() { c.tx.wanted = 0 }

func (c *conn) Poll(sink hwio.Sink) (moved bool, err error) {
	if c.pollErr != nil {
		return false, c.pollErr
	}
	if c.armed != 0 {
		c.disarm()
	}
	if c.unread {
		c.readSocket()
	}
	if c.late.err.Load() != nil {
		c.ringFailed(*c.late.err.Swap(nil))
	}
	// The socket waits for the next Poll, so that a frame is not kept waiting
	// behind the doorbell that announced it.
	if c.bell.Fired() {
		c.unread = true
	}
	if word, committed := c.rx.peek(); committed {
		return c.deliver(word, sink)
	}
	c.rx.caughtUp = true
	if c.rx.lag() >= idleLagBytes {
		c.publish()
	}
	c.ringWriterIfOwed()
	c.pollErr = c.endErr
	return false, c.pollErr
}

// deliver hands over the frame of word, and some that follow it.
func (c *conn) deliver(word uint64, sink hwio.Sink) (moved bool, err error) {
	rx := &c.rx
	c.tx.expectAnswer()
	// A reader that was waiting has no backlog. It returns at the end of the run
	// rather than take a cache miss to learn that nothing follows.
	var stop uint64
	if rx.caughtUp {
		stop, rx.caughtUp = lastOfRun, false
	}
	end := rx.position + pollBytes
	for n := range pollFrames {
		header, payload, ok := rx.accept(word)
		if !ok {
			c.pollErr = rx.errCorrupt(word)
			c.postErr = c.pollErr
			return n > 0, c.pollErr
		}
		race.Sync()
		more := sink.Deliver(*header, payload)
		if rx.lag() >= busyLagBytes {
			c.publish()
		}
		if !more || word&stop != 0 || rx.position >= end {
			break
		}
		if word, ok = rx.peek(); !ok {
			break
		}
	}
	return true, nil
}

// fail ends the connection, once Poll has emptied the ring.
func (c *conn) fail(err error) { c.postErr, c.endErr = err, err }

// publish gives the writer the room that has been read. One that sleeps is left to do so
// until there is enough to be worth its waking.
func (c *conn) publish() {
	c.rx.publish()
	if c.rx.owesWake = c.peerAwaits(hwio.Writable); c.rx.owesWake && c.rx.position >= c.peer.wakeAt.Load() {
		c.ringWriterIfOwed()
	}
}

// ringWriterIfOwed is for a reader that has emptied the ring, or may not read on.
func (c *conn) ringWriterIfOwed() {
	if c.rx.owesWake {
		c.rx.owesWake = false
		c.ringPeer()
	}
}

func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	c.postErr, c.pollErr = hwio.ErrClosed, hwio.ErrClosed
	if c.bell != nil {
		c.bell.Unwatch(int(c.socket))
	}
	c.recheck.cancel()
	c.tx.rotation.stop()
	// Once these return, no other goroutine uses the socket.
	c.late.stop()
	c.exports.close()
	c.imports.close()
	c.file.release()
	return c.socket.close()
}
