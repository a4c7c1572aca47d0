// Package turn runs Proto.Actor actors on completion queues, and gives their
// results to ordinary goroutines as futures.
//
// Waking a thread costs a hundred times more than sending a small message, so
// an actor is not tied to a goroutine. The right to run the actors of a [CQ] is
// its turn, and whoever is already awake takes it:
//
//   - A caller that finds the turn free does its own work under it.
//   - A goroutine that waits for a [Future] polls for a short time, then parks.
//   - The feeder, an unpinned goroutine, polls for those who are parked or are
//     waiting on channels.
//   - The progress goroutine, pinned to its thread, takes over when nobody else
//     has polled for a millisecond or so. It alone runs a private CQ.
package turn
