package endpoint

import (
	"sync/atomic"
	"unsafe"

	"github.com/tagwire/tagwire/proto"
)

// applyAtomic runs r on the word at the front of memory, with the CPU's own
// instructions. Every route ends here, which makes them atomic with each other.
func applyAtomic(memory []byte, r *proto.RemoteRequest) (old uint64, fault proto.RemoteFault) {
	address := unsafe.Pointer(unsafe.SliceData(memory[:r.Len]))
	switch {
	case uintptr(address)%uintptr(r.Len) != 0:
		return 0, proto.FaultMisaligned
	case r.Len == 4:
		return applyTo[uint32]((*atomic.Uint32)(address), r), proto.NoFault
	}
	return applyTo[uint64]((*atomic.Uint64)(address), r), proto.NoFault
}

type atomicWord[T any] interface {
	Load() T
	Add(delta T) T
	And(mask T) T
	Or(mask T) T
	Swap(value T) T
	CompareAndSwap(old, value T) bool
}

func applyTo[T uint32 | uint64, W atomicWord[T]](word W, r *proto.RemoteRequest) uint64 {
	operand := T(r.Operand)
	switch r.Verb {
	case proto.VerbAdd:
		return uint64(word.Add(operand) - operand)
	case proto.VerbAnd:
		return uint64(word.And(operand))
	case proto.VerbOr:
		return uint64(word.Or(operand))
	case proto.VerbSwap:
		return uint64(word.Swap(operand))
	case proto.VerbXor:
		for {
			if old := word.Load(); word.CompareAndSwap(old, old^operand) {
				return uint64(old)
			}
		}
	case proto.VerbCompareAndSwap:
		for {
			if old := word.Load(); old != T(r.Expected) || word.CompareAndSwap(old, operand) {
				return uint64(old)
			}
		}
	default:
		return uint64(word.Load())
	}
}
