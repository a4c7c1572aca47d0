//go:build !tagwire_portable

package shm

// orderedStores says that other processors see plain stores in program order.
const orderedStores = true

// prefetchForWrite starts to take one or more whole lines from the other core's cache.
//
//go:noescape
func prefetchForWrite(first *frameHead, size uint64)
