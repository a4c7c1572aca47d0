//go:build !tagwire_portable

package shm

import (
	"math"
	"sync/atomic"
	"time"
)

// A writer must take each line that it fills from the reader's cache. A ring that rotates
// through its buffers comes back to a line only after that cache has dropped it, which can
// triple a stream's rate. But rotating is slower where the two sides share no cache at all,
// and it takes memory. So only a fast stream rotates, and only while its laps are quicker
// for it:
//
//	           its round is over             its round is over, or it has cost too much
//	staying ----------------------> rotating --------------------------------------> comparing
//	   ^                               ^              rotating was quicker              |
//	   |                               +------------------------------------------------+
//	   +--------------------------------------------------------------------------------+
//	                                        staying was quicker
const (
	// quickLap is the longest lap of a fast stream. A longer one would gain under a twentieth.
	quickLap = 500 * time.Microsecond
	// streamGap without a quick lap ends the stream.
	streamGap = time.Second

	// A cycle is a lap for each buffer. The first firstCycles of a stream, 16 MiB, show
	// that it may repay the buffers' page faults.
	firstCycles = 8
	// settleCycles bring the buffers into the shared cache.
	settleCycles = 24
	// maxLoss ends a round of rotating early. A cycle of small frames takes milliseconds.
	maxLoss = 2 * time.Millisecond
	// A way's round doubles each time that it wins again.
	minRoundCycles = 16
	maxRoundCycles = 512

	// maxRotations bounds the rings of a process that may have pages in all of their buffers.
	maxRotations = 16

	noLap = time.Duration(math.MaxInt64)
)

var rotations atomic.Int32

type rotationState uint8

const (
	staying rotationState = iota
	rotating
	comparing // staying, for one cycle
)

// rotation decides which laps go to the next buffer.
type rotation struct {
	state       rotationState
	cycles      int // in this state
	length      int // of this state, in cycles
	round       int // the length that the last winner was given
	rotatingWon bool
	counted     bool // in rotations

	lapStart, lastQuick time.Duration // since epoch
	laps                int           // that count, in this cycle

	// The best laps of this cycle, and of each way's latest. Taking the best discounts pauses.
	best, stayed, rotated time.Duration
	lost                  time.Duration // in this state, by rotating
}

func newRotation() rotation {
	return rotation{length: firstCycles, round: 2 * minRoundCycles, best: noLap}
}

// endLap reports whether the next lap rotates.
func (r *rotation) endLap(now time.Duration) bool {
	took := now - r.lapStart
	if r.lapStart = now; took <= quickLap {
		if !r.counted && r.isStale(now) {
			r.cycles = 0
		}
		r.lastQuick = now
	}
	// A way that is being tried may itself be why the laps are slow.
	if took <= quickLap || r.state != staying && took < streamGap {
		r.best = min(r.best, took)
		if r.laps++; r.laps == ringBuffers {
			r.endCycle()
		}
	}
	return r.state == rotating && !r.isStale(now) // a deep ring is freed only once it is shallow again
}

// isStale reports whether the stream has ended.
func (r *rotation) isStale(now time.Duration) bool { return now-r.lastQuick > streamGap }

func (r *rotation) endCycle() {
	best := r.best
	r.laps, r.best = 0, noLap
	r.cycles++
	switch r.state {
	case staying:
		if r.stayed = best; r.cycles >= r.length && r.count() {
			r.enter(rotating, settleCycles)
		}
	case rotating: // whose first cycle may have page faults
		if r.rotated = best; r.cycles > 1 {
			r.lost += ringBuffers * max(best-r.stayed, 0)
		}
		if r.cycles == r.length || r.cycles > 1 && best > 2*r.stayed || r.lost > maxLoss {
			r.enter(comparing, 1)
		}
	case comparing:
		r.stayed = best
		r.startRound(r.rotated < r.stayed)
	}
}

func (r *rotation) startRound(won bool) {
	if won == r.rotatingWon {
		r.round = min(2*r.round, maxRoundCycles)
	} else {
		r.round, r.rotatingWon = minRoundCycles, won
	}
	if won {
		r.enter(rotating, r.round)
	} else {
		r.enter(staying, r.round)
	}
}

func (r *rotation) enter(state rotationState, length int) {
	r.state, r.length, r.cycles, r.lost = state, length, 0, 0
}

// count reports whether the ring may use all of its buffers.
func (r *rotation) count() bool {
	if !r.counted {
		if r.counted = rotations.Add(1) <= maxRotations; !r.counted {
			rotations.Add(-1)
		}
	}
	return r.counted
}

// stop gives up the right to the buffers.
func (r *rotation) stop() {
	if r.counted {
		rotations.Add(-1)
	}
	*r = newRotation()
}
