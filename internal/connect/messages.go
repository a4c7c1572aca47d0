package connect

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
)

// kind is the type of a message:
//
//	0:kind(1) 1:length(2) 3:body(length)
//
// Numbers are big-endian, and a text is length(2) and then UTF-8.
type kind uint8

const headerSize = 3

const (
	kindHello     kind = iota + 1 // both ways: hello
	kindDenial                    // to the dialler, in place of any message: denial
	kindData                      // both ways: the bytes of Link.Send
	kindFile                      // both ways: empty, with a descriptor attached
	kindOutcome                   // both ways, ending a Link: outcome
	kindAdmitted                  // to the dialler: empty; connect the other TCP lanes
	kindJoined                    // to the listener: empty; they are connected
	kindReady                     // to the dialler, last: the hash of a new session's end proof; empty for a join
	kindJoin                      // to the listener, in place of a hello: join
	kindChallenge                 // to the dialler: challenge
	kindProof                     // to the listener: a digest
	kindGone                      // to the dialler, in place of a challenge: an end proof
)

func (k kind) String() string {
	names := [...]string{"hello", "denial", "data", "file", "outcome", "admitted", "joined", "ready", "join", "challenge", "proof", "gone"}
	if k == 0 || int(k) > len(names) {
		return fmt.Sprintf("unknown (%d)", uint8(k))
	}
	return names[k-1]
}

// hello introduces a worker:
//
//	id(16) key(32) failover(8) lanes(1) routes(1) private(1) name(text) socket(text) count(1) offers
type hello struct {
	id       hwio.ID
	key      [32]byte // X25519, fresh for each session
	failover time.Duration
	lanes    int // 0 leaves it to the other side
	routes   int // addresses that the dialler was given
	private  bool
	name     string
	socket   string  // see diallerSocket
	offers   []offer // in order of preference
}

// offer is a transport that a worker knows: name(text) obstacle(text).
type offer struct {
	name     string
	obstacle string // why the worker will not use it; empty if it will
}

func (h *hello) encode() []byte {
	b := append(append([]byte(nil), h.id[:]...), h.key[:]...)
	b = binary.BigEndian.AppendUint64(b, uint64(h.failover))
	b = appendText(appendBool(append(b, byte(h.lanes), byte(h.routes)), h.private), h.name)
	b = append(appendText(b, h.socket), byte(len(h.offers)))
	for _, o := range h.offers {
		b = appendText(appendText(b, o.name), o.obstacle)
	}
	return b
}

func (h *hello) decode(body []byte) error {
	d := decoder{rest: body}
	d.fill(h.id[:])
	d.fill(h.key[:])
	h.failover = time.Duration(d.number(8, math.MaxInt64))
	h.lanes = int(d.number(1, config.MaxLanes))
	h.routes = int(d.number(1, config.MaxLanes))
	h.private = d.bool()
	h.name, h.socket = d.text(), d.text()
	for range d.number(1, maxOffers) {
		o := offer{d.text(), d.text()}
		_, repeated := h.offer(o.name)
		d.require(!repeated)
		h.offers = append(h.offers, o)
	}
	return d.end(kindHello)
}

func (h *hello) offer(name string) (offer, bool) {
	for _, o := range h.offers {
		if o.name == name {
			return o, true
		}
	}
	return offer{}, false
}

// outcome is how one side's Interface.Connect ended: failed(1) lender(1) reason(text).
type outcome struct {
	failed bool
	lender bool
	reason string // empty if it failed only because the other side did
}

func (o *outcome) encode() []byte {
	return appendText(appendBool(appendBool(nil, o.failed), o.lender), o.reason)
}

func (o *outcome) decode(body []byte) error {
	d := decoder{rest: body}
	*o = outcome{d.bool(), d.bool(), d.text()}
	return d.end(kindOutcome)
}

// encode writes code(1) reason(text).
func (d *denial) encode() []byte { return appendText([]byte{byte(d.code)}, d.reason) }

func (d *denial) decode(body []byte) error {
	fields := decoder{rest: body}
	*d = denial{denialCode(fields.number(1, uint64(deniedGone))), fields.text()}
	return fields.end(kindDenial)
}

// join asks to add a lane to a session: session(32) nonce(16) lane(1) resume(1) restore(1).
type join struct {
	session digest
	nonce   nonce
	lane    int
	resume  bool // the session is live, and not still opening
	restore bool // with resume: the lane is to have the session's first transport, not this socket
}

func (j *join) encode() []byte {
	b := append(append([]byte(nil), j.session[:]...), j.nonce[:]...)
	return appendBool(appendBool(append(b, byte(j.lane)), j.resume), j.restore)
}

func (j *join) decode(body []byte) error {
	d := decoder{rest: body}
	d.fill(j.session[:])
	d.fill(j.nonce[:])
	j.lane = int(d.number(1, config.MaxLanes-1))
	j.resume, j.restore = d.bool(), d.bool()
	d.require(j.resume || !j.restore)
	return d.end(kindJoin)
}

// challenge answers a join: id(16) nonce(16) proof(32).
type challenge struct {
	id    hwio.ID
	nonce nonce
	proof digest
}

func (c *challenge) encode() []byte {
	return append(append(append([]byte(nil), c.id[:]...), c.nonce[:]...), c.proof[:]...)
}

func (c *challenge) decode(body []byte) error {
	d := decoder{rest: body}
	d.fill(c.id[:])
	d.fill(c.nonce[:])
	d.fill(c.proof[:])
	return d.end(kindChallenge)
}
