// Package actors runs Proto.Actor actors on completion queues, and gives their
// results to ordinary goroutines as futures.
//
// Waking a thread costs a hundred times more than sending a small message, so
// an actor is not tied to a goroutine. The right to run the actors of a [CQ] is
// its turn, and whoever is already awake takes it:
//
//   - A caller that finds the turn free does its own work under it.
//   - A goroutine that waits for a [Future] polls for as long as that pays (pacer.go).
//     Then it sleeps on the CQ if it is alone (lead.go), and otherwise parks.
//   - The channel poller, an unpinned goroutine, polls for those who are parked or are
//     waiting on channels. It steps aside while those that it has woken run (relay.go).
//   - Neither sleeps at once where the program keeps every processor busy (saturated.go).
//   - The progress goroutine, pinned to its thread, takes over when nobody else
//     has polled for a few milliseconds (watchdog.go). It alone runs a private CQ.
//   - The watchdog's timer polls once before that, to learn whether anybody was left waiting.
//
// Programs use [Future], [WaitAll] and [WaitAny], through package tagwire. The other
// names are for the layers above, and may change.
package actors
