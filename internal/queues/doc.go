// Package queues pairs posted receives with the messages that arrive, oldest first.
// It has no I/O, clock, actor or lock.
package queues
