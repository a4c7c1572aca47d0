//go:build !amd64

package pastcache

// Copy is copy for slices of equal length that do not overlap. Here it goes through the cache.
func Copy(dst, src []byte) { copy(dst, src) }
