// Package rendezvous tests large messages end to end: every scheme, on several
// lanes and from every kind of memory, judged by the stage messages and frames
// that really pass. It has only tests.
package rendezvous
