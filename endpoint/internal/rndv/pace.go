package rndv

import (
	"slices"
	"time"

	"github.com/tagwire/tagwire/internal/fifo"
)

// An endpoint looks at its incoming transfers at intervals. So one that is slow, or whose
// receive was cancelled, holds nobody up, and the usual one pays only for a list's link.
const (
	paceInterval = 25 * time.Millisecond
	// A transfer is judged from its judgeAfter'th check on. It is slow if it has not moved
	// in that many, or would need more than slowChecks at its rate so far.
	judgeAfter = 4
	slowChecks = 80
	// unseenRate, in bytes a check, is assumed where only a device or another core can see
	// the progress.
	unseenRate = 4 << 20
	// retryChecks is how long a message that was rewound for being slow stays deferred.
	retryChecks = 40
)

// paceWatch is the transfers that an endpoint looks at.
type paceWatch struct {
	transfers fifo.Queue[*Recv]
	stop      func() bool // nil unless a check is due
}

// pace is how one transfer has moved since it began, or began to wait.
type pace struct {
	link   fifo.Link[*Recv]
	checks int32
	idle   int32 // the latest of those in a row that found no more bytes
	landed int
}

// checkPace is the timer's message.
type checkPace struct{}

// watch starts the message's pace afresh.
func (r *Recv) watch() {
	r.unwatch()
	r.pace = pace{}
	r.pace.link.Item = r
	r.engine.paces.transfers.Push(&r.pace.link)
	r.engine.schedulePaceCheck()
}

func (r *Recv) unwatch() { r.engine.paces.transfers.Remove(&r.pace.link) }

func (e *Engine) schedulePaceCheck() {
	if w := &e.paces; w.stop == nil && w.transfers.Len() > 0 && e.ended == nil {
		w.stop = e.Ref.After(paceInterval, checkPace{})
	}
}

func (e *Engine) checkPace() {
	e.paces.stop = nil
	// Newest first, since a receive can give way only if its peer's later messages have.
	for _, r := range slices.Backward(e.paces.transfers.Items()) {
		if e.ended == nil && e.paces.transfers.Has(&r.pace.link) {
			r.review()
		}
	}
	e.schedulePaceCheck()
}

func (r *Recv) review() {
	r.pace.checks++
	switch {
	case r.awaitsBuffer() && r.call != nil:
		r.reviewWait(true)
	case r.awaitsBuffer():
		r.NoteSlow()
		wanted, unbuffered, target := r.ReviewBuffered()
		if !unbuffered {
			r.reviewWait(wanted)
			return
		}
		r.takeReservation().Release()
		r.abandonedBuffer = true
		if r.unwatch(); target != nil {
			r.start(target)
		}
	case r.call != nil || r.releasing:
	case r.target == nil: // it was rewound
		if r.pace.checks >= retryChecks {
			r.unwatch()
			r.Retry()
		}
	case r.buffer != nil:
		if r.isSlow() {
			r.NoteSlow()
		}
	case r.rdma != nil: // the read may be waiting for the sender to open a queue pair
		if r.rdma.cancelled, _ = r.ReviewReceive(false); r.rdma.cancelled {
			r.get.Abort()
		}
	case r.get == nil: // or else it needs nothing more of the sender
		slow := r.isSlow() && r.copies == 0 // another peer's message would meet the same slow copies
		if cancelled, contested := r.ReviewReceive(slow); cancelled || contested {
			r.reclaim(cancelled)
		}
	}
}

// isSlow judges the transfer, once for each check.
func (r *Recv) isSlow() bool {
	p := &r.pace
	landed, unseen := r.parts.asked, r.get != nil
	for _, part := range r.parts.open {
		landed -= part.len - part.recvTarget.Landed()
		unseen = unseen || part.keyed
	}
	if unseen {
		landed = max(landed, min(int(p.checks), r.Size/unseenRate)*unseenRate)
	}
	if p.idle++; landed > p.landed {
		p.idle, p.landed = 0, landed
	}
	return p.checks >= judgeAfter && (p.idle >= judgeAfter || landed/int(p.checks) < (r.Size-landed)/slowChecks)
}
