//go:build !amd64 && !tagwire_portable

package shm

// The plain forms of what cpu_linux_amd64.go describes.

const orderedStores = false

func prefetchForWrite(*frameHead, uint64) {}
