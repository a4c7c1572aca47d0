// Package proto has the terms of tagwire's protocol that programs use: the [Match]
// of a receive, the [Scheme] that moves a message, and the [Table] that says which
// scheme an endpoint chooses. Package tagwire has aliases for the first two.
//
// The logic behind them has no I/O, clock or actor. It is in internal/wire (frames
// and credit), internal/queues (matching) and internal/cost (selection and planning).
package proto
