package actors

import "time"

// A sleep costs a doorbell for each peer in shared memory that then sends: a system call on
// either side. With many busy peers that is far more than a pacer reckons with, and it slows
// them so much that the next spin fails too. So the work of several peers earns a driver
// further time awake, which never adds more than doorbellCost to a message.
const (
	doorbellCost = 3 * time.Microsecond
	maxStayAwake = 4 * maxSpin
)

// staysAwake reports whether a driver that is about to sleep has such time left, or should
// queue: see saturated.go. It needs the turn.
func (cq *CQ) staysAwake(me *driver) (stays, queues bool) {
	switch busy := cq.hw.TakeBusyCount(); {
	case me.pacer.pinned:
		return false, false
	case cq.earnsTimeAwake(busy):
		return true, false
	case me.queueing.pays(goroutinesWait):
		cq.hw.Refresh() // polls will be too few to keep the CQ's time
		return true, true
	}
	return false, false
}

func (cq *CQ) earnsTimeAwake(busy int) bool {
	if busy == 0 && cq.awakeUntil == 0 {
		return false
	}
	now := monotonic()
	cq.awakeUntil = min(max(cq.awakeUntil, now)+time.Duration(busy)*doorbellCost, now+maxStayAwake)
	if now >= cq.awakeUntil {
		cq.awakeUntil = 0
	}
	return cq.awakeUntil != 0
}

// giveWay comes between the polls of that time, since what they wait for may need the processor.
func (d *driver) giveWay(queues bool) {
	if queues || goroutinesWait() {
		d.queueing.round()
	} else {
		threadYields.offer()
	}
}
