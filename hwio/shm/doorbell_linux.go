//go:build !tagwire_portable

package shm

import (
	"cmp"
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

// No wake-up is lost, because each side stores and then loads, atomically:
//
//	sleeper: set armed, then look at the commit word or the cursor
//	waker:   set the commit word or the cursor, then look at armed
//
// Whoever swaps armed back to zero decides whether a doorbell is sent, so there
// is at most one for each time that it was set. A reader may put off waking a
// writer until wakeAt, but not past emptying the ring or going to sleep itself.

func (c *conn) Arm(interest hwio.Interest) bool {
	if c.pollErr != nil {
		return false
	}
	c.ringWriterIfOwed()
	c.tx.streak = 0
	c.tx.endRotationIfStale()
	if c.tx.unfenced {
		c.setUnfenced(false)
	}
	if c.bell.Fired() || c.unread {
		c.readSocket()
	} else if c.armed == 0 {
		c.takeDoorbell()
	}
	if c.unread || c.endErr != nil || c.ready(interest) {
		return false
	}
	if interest&hwio.Writable != 0 {
		c.mine.wakeAt.Store(c.tx.wakeAt())
	}
	c.armed |= interest
	c.imports.doorbellsDue.Add(1)
	c.setArmed(c.armed)
	if interest&hwio.Readable != 0 && c.peer.unfenced.Load() != 0 {
		c.lookAgainLater()
	}
	return !c.ready(interest)
}

func (c *conn) ready(interest hwio.Interest) bool {
	if _, committed := c.rx.peek(); committed && interest&hwio.Readable != 0 {
		return true
	}
	return interest&hwio.Writable != 0 && (c.postErr != nil || !c.tx.blocked())
}

// disarm spares the peer a doorbell while this side polls.
func (c *conn) disarm() {
	c.armed = 0
	c.setArmed(0)
	c.recheck.cancel()
}

func (c *conn) setArmed(interest hwio.Interest) {
	if c.mine.armed.Swap(uint32(interest)) != 0 {
		c.imports.doorbellsDue.Add(-1) // the peer never saw that request
	}
}

func (c *conn) peerAwaits(interest hwio.Interest) bool {
	return c.peer.armed.Load()&uint32(interest) != 0
}

func (c *conn) ringPeer() {
	if err := c.sendDoorbell(); err != nil {
		c.ringFailed(err)
	}
}

// sendDoorbell is safe from any goroutine while the connection is open.
func (c *conn) sendDoorbell() error {
	if c.peer.armed.Swap(0) == 0 {
		return nil
	}
	if err := c.socket.sendByte(byte(doorbell)); !errors.Is(err, unix.EAGAIN) { // what fills the socket wakes the peer
		return err
	}
	return nil
}

func (c *conn) ringFailed(err error) {
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		c.postErr = cmp.Or(c.postErr, io.EOF)
	} else { // the peer would sleep for ever
		c.fail(err)
	}
}

// readSocket handles a bounded number of the socket's messages.
func (c *conn) readSocket() {
	var err error
	if c.unread, err = c.imports.poll(); err != nil {
		c.fail(err)
	}
}

// takeDoorbell reads one that the peer has rung, and that the bell has not reported. If
// the socket holds more, the bell still has that to report.
func (c *conn) takeDoorbell() {
	if err := c.imports.takeDoorbell(); err != nil {
		c.fail(err)
	}
}
