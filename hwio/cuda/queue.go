//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import "errors"

// The thread of a long copy sleeps until the end, and waking adds about 40 µs. From these
// sizes, in bytes, an H100's copy takes ten times that.
const (
	longHostCopy   = 16 << 20
	longDeviceCopy = 512 << 20
)

// copyQueue carries one copy at a time. Its stream is non-blocking: any other, the
// thread's own included, would wait for kernels on the default stream.
type copyQueue struct {
	stream             stream
	spinning, sleeping event
}

// copy has start queue a copy, and waits for it.
func (c *usedContext) copy(call string, long bool, start func(stream) result) error {
	return c.within(c.handle, func() error {
		q, err := c.takeQueue()
		if err != nil {
			return err
		}
		defer c.putQueue(q)
		if err := c.check(call, start(q.stream)); err != nil {
			return err
		}
		done := q.spinning
		if long {
			done = q.sleeping
		}
		if err = c.check("cuEventRecord", c.EventRecord(done, q.stream)); err == nil {
			err = c.check("cuEventSynchronize", c.EventSynchronize(done))
		}
		if err != nil {
			c.StreamSynchronize(q.stream) // the copy must not outlast its buffers
		}
		return err
	})
}

func (c *usedContext) takeQueue() (*copyQueue, error) {
	if q := c.idleQueue(); q != nil {
		return q, nil
	}
	q := new(copyQueue)
	err := errors.Join(
		c.check("cuStreamCreate", c.StreamCreate(&q.stream, streamNonBlocking)),
		c.check("cuEventCreate", c.EventCreate(&q.spinning, eventNoTiming)),
		c.check("cuEventCreate", c.EventCreate(&q.sleeping, eventNoTiming|eventBlockingSync)),
	)
	if err != nil {
		return nil, errors.Join(err, c.destroy(q))
	}
	return q, nil
}

func (c *usedContext) idleQueue() (q *copyQueue) {
	c.state.Lock()
	defer c.state.Unlock()
	if last := len(c.state.idle) - 1; last >= 0 {
		q, c.state.idle = c.state.idle[last], c.state.idle[:last]
	}
	return q
}

func (c *usedContext) putQueue(q *copyQueue) {
	c.state.Lock()
	defer c.state.Unlock()
	c.state.idle = append(c.state.idle, q)
}

// destroy frees as much of q as was made.
func (d *driver) destroy(q *copyQueue) (err error) {
	if q.stream != 0 {
		err = d.check("cuStreamDestroy", d.StreamDestroy(q.stream))
	}
	for _, e := range []event{q.spinning, q.sleeping} {
		if e != 0 {
			err = errors.Join(err, d.check("cuEventDestroy", d.EventDestroy(e)))
		}
	}
	return err
}
