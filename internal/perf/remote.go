package perf

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tagwire/tagwire"
)

// remote is one side of a test of remote memory. The server's program only waits,
// and checks its memory afterwards.
type remote struct {
	key    tagwire.Key // the client's
	memory []byte      // the server's region, or the client's own bytes
	spans  []tagwire.Span
}

// The seeds of the patterns that each side's memory starts with.
const (
	clientSeed = 0
	serverSeed = 1
)

// shareMemory gives each side n bytes, and the client a key to the server's.
func (s *session) shareMemory(n int, allocated bool) (err error) {
	if s.driving {
		s.remote.memory = make([]byte, n)
		Fill(s.remote.memory, clientSeed)
		text := make([]byte, 64)
		info, err := s.ep.Recv(s.ctx, tagwire.Exact(tagData), text)
		if err != nil {
			return err
		}
		return s.remote.key.UnmarshalBinary(text[:info.Len])
	}
	var region *tagwire.Region
	if allocated {
		region, err = s.worker.Alloc(n, tagwire.ReadWrite)
	} else {
		region, err = s.worker.Register(make([]byte, n), tagwire.ReadWrite)
	}
	if err != nil {
		return err
	}
	s.remote.memory = region.Bytes()
	Fill(s.remote.memory, serverSeed)
	text, err := region.Key().MarshalBinary()
	if err != nil {
		return err
	}
	return s.ep.Send(s.ctx, tagData, text)
}

// remoteSlots is how many places a window's operations have between them. They
// share one, as in ucx_perftest, unless the race detector would object.
func (s *session) remoteSlots() int {
	if raceDetector() {
		return s.Window
	}
	return 1
}

func prepareAllocated(s *session) error  { return s.shareMemory(s.remoteSlots()*s.Size, true) }
func prepareRegistered(s *session) error { return s.shareMemory(s.remoteSlots()*s.Size, false) }

type transfer func(*tagwire.Endpoint, context.Context, tagwire.Key, int, []byte) tagwire.Future[tagwire.Info]

func drivePut(s *session, m *Meter) error { return s.slide(m, (*tagwire.Endpoint).PutAsync) }

func driveGet(s *session, m *Meter) error {
	if err := s.slide(m, (*tagwire.Endpoint).GetAsync); err != nil {
		return err
	}
	return checkPattern(s.remote.memory, 0, serverSeed)
}

// slide keeps a window of operations in flight.
func (s *session) slide(m *Meter, start transfer) error {
	futures, slots := make([]tagwire.Future[tagwire.Info], s.Window), s.remoteSlots()
	var count int64
	for ; m.Next(); count += int64(s.Window) {
		for i := range futures {
			if count > 0 {
				if _, err := futures[i].Wait(); err != nil {
					return err
				}
			}
			offset := i % slots * s.Size
			futures[i] = start(s.ep, s.ctx, s.remote.key, offset, s.remote.memory[offset:][:s.Size])
		}
	}
	if err := tagwire.WaitAll(futures...); err != nil {
		return err
	}
	m.Stop(count, count*int64(s.Size))
	return s.signal()
}

func answerPuts(s *session) error {
	if err := s.await(); err != nil {
		return err
	}
	return checkPattern(s.remote.memory, 0, clientSeed)
}

// prepareBatch cuts the memory into a window of spans, in an order that leaves
// none to merge.
func prepareBatch(s *session) error {
	r := &s.remote
	if err := s.shareMemory(s.Window*s.Size, true); err != nil || !s.driving {
		return err
	}
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(s.Window) {
		r.spans = append(r.spans, tagwire.Span{Key: r.key, Offset: i * s.Size, Data: r.memory[i*s.Size:][:s.Size:s.Size]})
	}
	return nil
}

func driveBatch(s *session, m *Meter) error {
	var spans int64
	for ; m.Next(); spans += int64(s.Window) {
		start := time.Now()
		f := s.ep.PutBatchAsync(s.ctx, s.remote.spans)
		m.posting += time.Since(start)
		if _, err := f.Wait(); err != nil {
			return err
		}
	}
	m.Stop(spans, spans*int64(s.Size))
	return s.signal()
}

const wordSize = 8

func prepareWord(s *session) error { return s.shareMemory(wordSize, true) }

// driveFetchAdd checks every value that it fetches.
func driveFetchAdd(s *session, m *Meter) error {
	word := s.ep.Atomic64(s.remote.key, 0)
	if _, err := word.Swap(s.ctx, 0); err != nil {
		return err
	}
	var count int64
	for ; m.Next(); count++ {
		old, err := word.FetchAdd(s.ctx, 1)
		if err != nil {
			return err
		}
		if old != uint64(count) {
			return fmt.Errorf("%w: addition %d fetched %d", ErrCorrupt, count, old)
		}
	}
	m.Stop(count, count*wordSize)
	return s.signal()
}
