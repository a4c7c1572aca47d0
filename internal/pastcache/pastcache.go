// Package pastcache copies with stores that neither fetch their destination nor evict anything
// for it. Into memory that no cache holds, that can be several times as fast.
package pastcache

const (
	// hugeBytes is the size from which a transfer's destination would only churn the cache.
	hugeBytes = 8 << 20
	// minPieceBytes repays the fence that ends a Copy.
	minPieceBytes = 4 << 10
)

// CopyPiece copies src, which is a piece of a transfer of total bytes, in the way that suits that
// size. The slices have equal lengths, and do not overlap.
func CopyPiece(dst, src []byte, total int) {
	if total >= hugeBytes && len(src) >= minPieceBytes {
		Copy(dst, src)
	} else {
		copy(dst, src)
	}
}
