// Package endpoint is the actor for one peer: its lanes, its choice of protocol,
// credit in both directions, and how the connection ends. Package tagwire has an
// alias for each type that programs use.
//
// A send goes (1) from the caller to its flow, in order; (2) to lane 0, whole if
// it is small and there is credit, or else as an announcement; (3) for an
// announcement, through a rendezvous, which outbound.go and inbound.go describe
// from its two ends. At the peer, the worker's matcher pairs it with a receive.
//
// State belongs to the endpoint's turn or to a matcher's lock. The lock is taken
// under the turn, so nothing tells an actor anything while it holds the lock.
package endpoint
