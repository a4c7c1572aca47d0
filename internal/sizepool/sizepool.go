// Package sizepool recycles values that own a buffer, in classes that are powers of
// two. So what a small request holds never depends on an earlier, larger one.
package sizepool

import (
	"math/bits"
	"sync"
)

// MinCapacity is that of the smallest class, in bytes.
const MinCapacity = 64

func class(n int) int { return bits.Len(uint(max(n, MinCapacity) - 1)) }

// Capacity returns the capacity that a buffer for n bytes must be made with.
func Capacity(n int) int { return 1 << class(n) }

// Pool is ready at its zero value, for any goroutine.
type Pool[T any] struct{ classes [bits.UintSize]sync.Pool }

// Get returns a value whose buffer has room for n bytes, or nil if there is none.
func (p *Pool[T]) Get(n int) *T {
	v, _ := p.classes[class(n)].Get().(*T)
	return v
}

// Put takes back a value whose buffer has that capacity.
func (p *Pool[T]) Put(v *T, capacity int) { p.classes[class(capacity)].Put(v) }
