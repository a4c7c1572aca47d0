// Package failover keeps an endpoint's lanes going when their connections
// break. It works on frames, below every protocol, so none of them knows.
//
// Each lane's connection is a [Journal], which copies the frames that its
// carrier takes and keeps them until the peer acknowledges them. Then:
//
//  1. The carrier breaks. The journal closes it, and looks full to its lane.
//  2. The dialler's [Manager] finds another: a tunnel through a surviving lane's
//     connection, or a new TCP connection. The listener's takes what arrives.
//  3. On the new carrier each side sends a TX token, and answers the other's
//     with an RX token.
//  4. Each replays the frames that a purge lists, and then its lane goes on.
//
// Where a plug-in's providers cover a lane, they keep its frames and make the purge;
// see custody.go.
//
// A journal has one carrier at a time, and starts every one with step 3. So
// whichever side notices a break, and however often recovery is itself cut
// short, no frame is lost or repeated. docs/failover.md gives the bytes.
package failover
