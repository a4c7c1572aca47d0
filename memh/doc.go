// Package memh manages memory on behalf of a worker.
//
// Programs hold a [Region], its [Key], and any [Grant] of a part of it, under
// the names that package tagwire gives them. The rest is for the layers above:
// a [Table] knows a worker's regions, a [Hold] keeps memory alive for one
// operation, and a [Stage] is a buffer for memory that cannot be sent directly.
//
// Everything is safe from any goroutine, except that one Hold or Stage value
// has one owner.
package memh
