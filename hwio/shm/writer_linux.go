//go:build !tagwire_portable

package shm

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/race"
)

const (
	// runBytes ends a run of frames, so that the reader copies one out while the
	// writer copies the next in.
	runBytes = 16 << 10
	// streamFrames in a row, with no reply or sleep between, make a stream.
	streamFrames = 16
	// A stream of frames of up to maxClaimBytes claims their cache lines aheadBytes early:
	// claimBytes or claimFrames at a time, whichever is more.
	aheadBytes    = 8 * lineBytes
	maxClaimBytes = 6 * lineBytes
	claimBytes    = 16 * lineBytes
	claimFrames   = 4
	// A stream of longer ones prefetches up to maxPrefetchBytes for the next frame.
	maxPrefetchBytes = 8 << 10
	// maxDepth leaves the next buffer free, since a lap's last frame clears the next lap's first word.
	maxDepth = ringBuffers - 1
)

// writer is the sending end of a ring.
type writer struct {
	ring     ring
	consumed *atomic.Uint64 // the reader's cursor; untrusted

	position uint64 // of the next frame
	read     uint64 // the last cursor seen
	depth    uint64 // laps that may be unread; 1 unless rotated
	limit    uint64 // read + depth*ringBytes; below position only after a rotation has ended
	wanted   uint64 // the limit that the last refused frame needs
	claimed  uint64 // see claim
	trimmed  uint64 // the cursor at the last trim
	streak   int    // frames since the last reply or sleep
	unfenced bool   // see stream_linux.go
	copier   copier
	rotation rotation
	// rotated says that this lap is in another buffer than the last. No cache of the reader's
	// has its lines, so claiming them or bypassing the cache would only cost time.
	rotated bool

	// stale holds the lines that start with old payload, which could pass for a
	// commit word. Such a word is cleared before the reader can reach it.
	// Clearing every one would cost each small frame a second cache line.
	stale lineSet
}

func newWriter(ring ring, consumed *atomic.Uint64) writer {
	return writer{ring: ring, consumed: consumed, limit: ringBytes, depth: 1, copier: newCopier(), rotation: newRotation()}
}

// write publishes a run of leading frames and returns their number, which is
// zero if the ring is full.
//
// The reader looks at no frame before it has seen the one before. So only the
// run's first commit word needs ordering. It is stored last, with the run's only
// fence.
func (w *writer) write(frames []hwio.Frame) (n int, err error) {
	start, position := w.position, w.position
	firstHead, first := w.ring.head(start), uint64(0)
	for n < len(frames) && position-start < runBytes {
		frame := &frames[n]
		size := uint64(len(frame.Payload))
		if size > maxPayloadBytes {
			err = errPayload(size)
			break
		}
		next := after(position, size)
		if next > w.limit {
			if err = w.refresh(); next > w.limit {
				w.wanted = next
				break
			}
		}
		n++
		head, word := w.fill(position, next, frame.Payload)
		head.header = frame.Header
		if n == len(frames) {
			word |= lastOfRun
		}
		if position == start {
			first = word
		} else {
			head.commit = word
		}
		position = next
	}
	if n == 0 {
		return 0, err
	}
	w.position = position
	race.Sync()
	w.commit(firstHead, first)
	return n, err
}

// fill copies in the payload of the frame that runs from position to next, and
// returns its head and its commit word.
func (w *writer) fill(position, next uint64, payload []byte) (head *frameHead, word uint64) {
	span, size := next-position, uint64(len(payload))
	head, word = w.ring.head(position), commitWord(position, size)
	place := w.ring.payload(position, size)
	switch w.streak++; {
	case w.streak <= streamFrames || w.rotated:
	case span > maxClaimBytes:
		w.prefetch(next, span)
	case next+aheadBytes > w.claimed:
		w.claim(next, max(claimBytes, claimFrames*span))
	}
	if span > lineBytes {
		w.stale.add(position+lineBytes, next)
	}
	if next%ringBytes == 0 {
		word |= w.endLap()
	}
	if w.stale.take(next) {
		w.ring.head(next).commit = 0
	}
	if size < minBypassBytes || w.rotated {
		copy(place, payload)
	} else {
		w.copier.copy(place, payload)
	}
	return head, word
}

// endLap chooses the next lap's buffer, and returns the flag that tells the reader.
func (w *writer) endLap() (flag uint64) {
	w.endRotationIfStale()
	rotated := w.rotated
	if w.rotated = w.rotation.endLap(time.Since(epoch)); !w.rotated {
		if rotated {
			w.copier.hurry() // it has been out of use, and staying is about to be judged
			w.depth, w.limit = 1, w.read+ringBytes
		}
		return 0
	}
	w.ring.rotate()
	w.stale.add(0, ringBytes) // its commit words are older than the reader allows for
	return rotates
}

// claim takes a batch of free lines from the reader's cache. One at a time, each would
// stall its frame for a whole trip between cores. It prefetches the batch after that,
// which for frames this short is enough on Intel's processors, but not on AMD's.
func (w *writer) claim(next, size uint64) {
	from := max(w.claimed, next)
	if from+2*size > w.limit {
		return
	}
	w.claimed = from + size
	for line := from; line < w.claimed; line += lineBytes {
		w.ring.head(line).commit = 0
	}
	prefetchForWrite(w.ring.head(w.claimed), size)
}

// prefetch starts to take the lines of another frame like the last from the reader's cache.
func (w *writer) prefetch(next, span uint64) {
	if size := min(span, maxPrefetchBytes); next+size <= w.limit && (span < minBypassBytes || w.copier.gainsByPrefetch()) {
		prefetchForWrite(w.ring.head(next), size)
	}
}

// expectAnswer follows the arrival of a frame. If the last one had an answer, it starts to
// take the lines for the next, whose fence would otherwise wait for them.
func (w *writer) expectAnswer() {
	if w.streak > 0 {
		w.streak = 0
		prefetchForWrite(w.ring.head(w.position), 2*lineBytes)
	}
}

func (w *writer) commit(head *frameHead, word uint64) {
	if !orderedStores {
		atomic.StoreUint64(&head.commit, word)
		return
	}
	// A plain store leaves together with the rest of its line. An atomic one
	// waits for them, and the spinning reader may take the line back meanwhile.
	head.commit = word
	if !w.unfenced {
		fence()
	}
}

func errPayload(size uint64) error {
	return fmt.Errorf("%w: a payload of %d bytes, where a frame holds %d", hwio.ErrTooLarge, size, maxPayloadBytes)
}

// refresh learns how far the reader has come.
func (w *writer) refresh() error {
	consumed, before := w.consumed.Load(), w.read
	if consumed < before || consumed > w.position {
		return fmt.Errorf("%w: the ring's read cursor is %d, outside %d to %d",
			hwio.ErrProtocol, consumed, before, w.position)
	}
	// A full ring that is next seen empty means that the two sides take turns, as on a busy
	// host. Longer turns cost fewer wake-ups.
	if w.rotated && w.wanted > w.limit && consumed+busyLagBytes > w.position {
		w.depth = min(w.depth+1, maxDepth)
	}
	w.read, w.limit = consumed, consumed+w.depth*ringBytes
	return nil
}

// wakeAt is how far the reader should read before it wakes a writer that is blocked.
// The rest lasts it while that one wakes.
func (w *writer) wakeAt() uint64 {
	return w.read + max(w.depth*ringBytes/4, w.wanted-w.limit)
}

// blocked reports whether the last refused frame would be refused again.
func (w *writer) blocked() bool { return w.refresh() == nil && w.wanted > w.limit }
