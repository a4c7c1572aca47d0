// Package mem manages memory on behalf of a worker.
//
// Programs hold a [Region], its [Key], and any [Grant] of a part of it, as the
// types of package memh. The rest is for the layers above:
// a [Table] knows a worker's regions, a [Hold] keeps memory alive for one
// operation, and a [Stage] is a buffer for memory that cannot be sent directly.
//
// Everything is safe from any goroutine, except that one Hold or Stage value
// has one owner.
package mem
