package perf

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tagwire/tagwire"
)

// A soak runs several flows each way over one endpoint. A message's tag decides
// its size and its bytes, so the receiver can check them all. A cancelled send
// leaves a gap in the numbers, and each flow ends with a ledger of the sends that
// succeeded, which must equal the ledger of what arrived.
//
//	tag: | 1 | flow (15) | end (1) | number (47) |
const (
	soakFlows = 4
	soakBurst = 4 // the most sends that a flow has in flight

	flowShift = 48
	flowMask  = ^uint64(1<<flowShift - 1)
	flowEnd   = 1 << (flowShift - 1)

	// maxPatience is the longest wait before a receive is cancelled.
	maxPatience = 200 * time.Microsecond
)

// ledger sums up a set of messages.
type ledger struct{ Messages, Bytes, Digest uint64 }

func (l *ledger) add(tag uint64, size int) {
	l.Messages++
	l.Bytes += uint64(size)
	l.Digest += patternWord(tag, 0)
}

// flow is one sender and one receiver, each on a goroutine of its own.
type flow struct {
	*session
	base           uint64
	sent, received ledger
	peerEnded      atomic.Bool
}

func driveSoak(s *session, m *Meter) error {
	return m.Fork(soakFlows, func(i int, m *Meter) error {
		f := newFlow(s, i)
		err := f.run(m.Next)
		if err == nil {
			m.Stop(int64(f.sent.Messages+f.received.Messages), int64(f.sent.Bytes+f.received.Bytes))
		}
		return err
	})
}

func answerSoak(s *session) error {
	var g errgroup.Group
	for i := range soakFlows {
		f := newFlow(s, i)
		g.Go(func() error { return f.run(func() bool { return !f.peerEnded.Load() }) })
	}
	return g.Wait()
}

func newFlow(s *session, i int) *flow {
	return &flow{session: s, base: tagSoak | uint64(i)<<flowShift}
}

func (f *flow) run(more func() bool) error {
	var g errgroup.Group
	g.Go(func() error { return f.abortOn(f.send(more)) })
	g.Go(func() error { return f.abortOn(f.receive()) })
	return g.Wait()
}

// sizeOf spreads sizes from 0 to f.Size evenly over the powers of two.
func (f *flow) sizeOf(tag uint64) int {
	source := rand.PCG{}
	source.Seed(tag, tag)
	limit := uint64(1) << (source.Uint64() % uint64(bits.Len(uint(f.Size))+1))
	return int(source.Uint64() % min(limit, uint64(f.Size)+1))
}

func (f *flow) send(more func() bool) error {
	memory := make([]byte, soakBurst*f.Size)
	for tag := f.base; more(); {
		burst := make([][]byte, 1+rand.N(soakBurst))
		for i := range burst {
			burst[i] = memory[i*f.Size:][:f.sizeOf(tag+uint64(i))]
			Fill(burst[i], tag+uint64(i))
		}
		if err := f.sendBurst(tag, burst); err != nil {
			return err
		}
		tag += uint64(len(burst))
	}
	end, err := binary.Append(nil, binary.LittleEndian, f.sent)
	if err != nil {
		return err
	}
	return f.ep.Send(f.ctx, f.base|flowEnd, end)
}

// sendBurst sends all but the last message asynchronously and cancels some. The
// last, which must not overtake them, is a blocking or a synchronous send.
func (f *flow) sendBurst(first uint64, burst [][]byte) error {
	futures := make([]tagwire.Future[tagwire.Info], len(burst)-1)
	for i := range futures {
		futures[i] = f.ep.SendAsync(f.ctx, first+uint64(i), burst[i])
	}
	for _, future := range futures {
		if rand.N(4) == 0 {
			future.Cancel()
		}
	}
	send := f.ep.Send
	if rand.N(4) == 0 {
		send = f.ep.SendSync
	}
	tag, data := first+uint64(len(futures)), burst[len(futures)]
	if err := f.settle(tag, data, send(f.ctx, tag, data)); err != nil {
		return err
	}
	for i, future := range futures {
		_, err := future.Wait()
		if err := f.settle(first+uint64(i), burst[i], err); err != nil {
			return err
		}
	}
	return nil
}

// settle books a send's outcome, and wipes its buffer: the library has given that
// back, so the receiver must never see the difference.
func (f *flow) settle(tag uint64, data []byte, err error) error {
	clear(data)
	if err == nil {
		f.sent.add(tag, len(data))
	} else if !f.cancelledInTime(err) {
		return err
	}
	return nil
}

func (f *flow) cancelledInTime(err error) bool {
	if f.ctx.Err() != nil || !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	f.cancelled.Add(1)
	return true
}

func (f *flow) receive() error {
	buf := make([]byte, max(f.Size, binary.Size(f.received)))
	for next := f.base; ; {
		info, err := f.receiveSomehow(buf)
		if f.cancelledInTime(err) {
			continue
		}
		if err != nil {
			return err
		}
		data := buf[:info.Len]
		switch {
		case info.Tag&flowEnd != 0:
			return f.audit(data)
		case info.Tag < next:
			err = fmt.Errorf("%w: it arrived after %#x", ErrCorrupt, next-1)
		case info.Len != f.sizeOf(info.Tag):
			err = wrongLength(info.Len, f.sizeOf(info.Tag))
		default:
			err = checkPattern(data, 0, info.Tag)
		}
		if err != nil {
			return fmt.Errorf("message %#x of %d bytes: %w", info.Tag, info.Len, err)
		}
		f.received.add(info.Tag, info.Len)
		next = info.Tag + 1
	}
}

// receiveSomehow receives the flow's next message, unless it cancels first.
func (f *flow) receiveSomehow(buf []byte) (tagwire.Info, error) {
	match := tagwire.Match{Tag: f.base, Mask: flowMask}
	switch rand.N(8) {
	case 0:
		ctx, cancel := context.WithTimeout(f.ctx, rand.N(maxPatience))
		defer cancel()
		return f.ep.Recv(ctx, match, buf)
	case 1:
		future := f.ep.RecvAsync(f.ctx, match, buf)
		future.Cancel()
		return future.Wait()
	case 2:
		future := f.ep.RecvAsync(f.ctx, match, buf)
		<-future.Done()
		return future.Wait()
	}
	return f.ep.Recv(f.ctx, match, buf)
}

func (f *flow) audit(end []byte) error {
	f.peerEnded.Store(true)
	var sent ledger
	if _, err := binary.Decode(end, binary.LittleEndian, &sent); err != nil {
		return fmt.Errorf("%w: the ledger: %w", ErrCorrupt, err)
	}
	if sent != f.received {
		return fmt.Errorf("%w: the peer sent %+v, but %+v arrived", ErrCorrupt, sent, f.received)
	}
	return nil
}
