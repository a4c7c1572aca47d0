package perf

import (
	"math"
	"math/bits"
	"time"
)

const (
	// Each doubling of time has 1<<stepBits buckets, so a quantile is within 0.4%.
	stepBits = 7
	// Times of 1<<rangeBits nanoseconds, about a minute, and over share a bucket.
	rangeBits = 36
)

// histogram counts durations in constant time and space.
type histogram struct {
	counts [(rangeBits - stepBits + 1) << stepBits]uint64
	total  uint64
}

func (h *histogram) add(d time.Duration) {
	ns := uint64(min(max(d, 0), 1<<rangeBits-1))
	shift := max(bits.Len64(ns)-stepBits-1, 0)
	h.counts[shift<<stepBits+int(ns>>shift)]++
	h.total++
}

func (h *histogram) merge(other *histogram) {
	for i, n := range &other.counts {
		h.counts[i] += n
	}
	h.total += other.total
}

// quantile returns, in nanoseconds, the least time that the fraction q of the
// samples do not exceed, or 0 if there are none.
func (h *histogram) quantile(q float64) float64 {
	rank := uint64(math.Ceil(q * float64(h.total)))
	var seen uint64
	for i, n := range &h.counts {
		if seen += n; seen >= rank {
			shift := max(i>>stepBits-1, 0)
			low, width := uint64(i-shift<<stepBits)<<shift, uint64(1)<<shift
			return float64(low) + float64(width-1)/2
		}
	}
	return 0
}
