package actors

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// streakLimit is how many results in a row callers must get by their own polling or taking,
// with nobody else woken, before the channel poller gets out of their way.
const streakLimit = 64

// pollerState decides who drives a CQ: who polls it, and sleeps on it, when no caller is
// spinning. At all times either a driver is on, or the watchdog is running.
//
//	                                caller
//	                                 ^  |
//	         a lone waiter must sleep |  | it has its result
//	            somebody parks       |  v     callers stop polling
//	channel poller <------------- watchdog -----------------------> progress
//	       --------------------->          <-----------------------
//	         nobody is parked             callers poll, or somebody parks
type pollerState struct {
	driving sync.Mutex // held by the driver that is on

	caller, channelPoller, progress driver
	watchdog                        watchdog
	alarm                           alarm // guarded by driving
	stopping                        atomic.Bool

	demand  atomic.Int32  // parked goroutines and channels that await results
	ready   atomic.Int32  // goroutines that have been woken, and have yet to run
	several atomic.Bool   // more than one was ready, since the channel poller last started
	woke    atomic.Bool   // a channel was fed since the poller last yielded
	wakes   atomic.Uint32 // of goroutines; see occupySpare
	streak  atomic.Int32  // see streakLimit
	spent   atomic.Bool   // the last goroutine to park had already spun in vain
}

type driver struct {
	on       atomic.Bool
	asleep   atomic.Bool   // or about to be, so it needs an interrupt to see a change
	wake     chan struct{} // one token for each change of on to true; nil for a caller
	pacer    pacer
	queueing queueing
	bulk     bulkRun
}

func (d *driver) start() (started bool) {
	if d.on.Load() || !d.on.CompareAndSwap(false, true) {
		return false
	}
	d.wake <- struct{}{}
	return true
}

// callerPolls reports whether a caller is spinning, and polls as it does.
func (cq *CQ) callerPolls() bool { return cq.group.spinning.Load() && !cq.private.Load() }

// callersBusy reports whether a driver would only be in the way. Whoever makes that
// untrue calls callChannelPollerIfWanted.
func (cq *CQ) callersBusy() bool { return cq.pollers.ready.Load() > 0 || cq.callerPolls() }

func (cq *CQ) wantsChannelPoller() bool {
	d := &cq.pollers
	return d.demand.Load() > 0 && (d.streak.Load() < streakLimit || d.watchdog.wary()) && !cq.callersBusy()
}

func (cq *CQ) callChannelPollerIfWanted() {
	if cq.wantsChannelPoller() {
		cq.callChannelPoller()
	}
}

func (d *pollerState) endStreak() {
	if d.streak.Load() != 0 {
		d.streak.Store(0)
	}
}

// callChannelPoller puts the channel poller on, in place of the progress goroutine.
func (cq *CQ) callChannelPoller() {
	if cq.pollers.channelPoller.start() && cq.pollers.progress.on.Load() {
		cq.hw.Interrupt()
	}
}

// summon makes sure that a driver takes the turn soon.
func (cq *CQ) summon() {
	d := &cq.pollers
	d.endStreak()
	if d.demand.Load() > 0 {
		cq.callChannelPoller()
	} else if !d.channelPoller.on.Load() {
		d.progress.start()
	}
	cq.hw.Interrupt()
}

// runProgress is the body of the CQ's pinned goroutine.
func (cq *CQ) runProgress() {
	d := &cq.pollers
	runtime.LockOSThread()
	// Ending the thread would kill any child process that it once started with
	// a parent-death signal.
	defer runtime.UnlockOSThread()

	cq.serve(&d.progress, func() bool {
		return cq.private.Load() || !d.channelPoller.on.Load() && !d.watchdog.polled.Load()
	})
	cq.shutDown()
}

// runChannelPoller is the body of the CQ's unpinned goroutine. Unlike the pinned one,
// it can hand its thread straight to a goroutine that it wakes.
func (cq *CQ) runChannelPoller() {
	cq.serve(&cq.pollers.channelPoller, cq.wantsChannelPoller)
}

// serve drives the CQ whenever me is called on, for as long as it is needed.
func (cq *CQ) serve(me *driver, needed func() bool) {
	d := &cq.pollers
	for !d.stopping.Load() {
		<-me.wake
		d.driving.Lock()
		d.several.Store(false)
		if me == &d.progress {
			d.alarm.unset() // an idle CQ keeps nobody's context
		}
		cq.drive(me, needed)
		cq.resign(me)
	}
}

// resign ends a driver's time, and sees that the CQ is not left unattended.
func (cq *CQ) resign(me *driver) {
	d := &cq.pollers
	if me != &d.progress {
		d.watchdog.polled.Store(true)
	}
	me.on.Store(false)
	d.driving.Unlock()
	if cq.wantsChannelPoller() {
		cq.callChannelPoller()
	} else if !d.stopping.Load() {
		d.watchdog.start()
	}
}

// drive polls while there is work, spins while that pays, and then sleeps.
func (cq *CQ) drive(me *driver, needed func() bool) {
	d := &cq.pollers
	spin := !d.spent.Swap(false)
	me.pacer.begin()
	me.queueing.restart()
	me.bulk.end()
	// Arming is a look too, so a driver that follows a vain spin need not poll first.
	for poll := spin; !d.stopping.Load(); poll = true {
		var worked, sleep, stays, queues bool
		// A caller that polls needs no rival.
		if !cq.callerPolls() && cq.tryTurn() {
			cq.asleep = false
			held := cq.holdWakes()
			worked = cq.mail.pending.Load()
			worked = poll && cq.pollAs(me) || worked
			if !worked && !spin && needed() {
				stays, queues = cq.staysAwake(me)
				sleep = !stays && cq.arm()
			}
			cq.asleep = sleep
			cq.leaveAfterPoll(held)
		} else if !spin && needed() {
			yieldAll()
		}

		switch {
		case sleep:
			cq.sleep(me, needed)
			continue
		case stays:
			me.giveWay(queues)
		case worked:
			me.queueing.restart()
			if spin {
				me.pacer.won()
			}
			me.pacer.begin()
			spin = true
		}
		if !needed() {
			return
		}
		if d.woke.Load() && d.woke.Swap(false) {
			yieldLocally()
		}
		switch {
		case !spin && me.pacer.busyPoll: // the CQ would not arm
			me.pacer.begin()
			spin = true
		case d.spent.Load() && d.spent.Swap(false):
			spin = false
		case !spin || worked:
		case me.bulk.goesOn(monotonic, goroutinesWait):
			threadYields.offer() // the peer may have been woken on this core
		case !me.pacer.again():
			me.pacer.lost()
			spin = false
		}
	}
}

func (cq *CQ) arm() (armed bool) {
	defer cq.supervise()
	return cq.hw.Arm()
}

// sleep waits for the CQ, which is armed.
func (cq *CQ) sleep(me *driver, needed func() bool) {
	me.asleep.Store(true)
	defer me.asleep.Store(false)
	if needed() {
		cq.hw.Wait()
	}
}

// stop makes the CQ's goroutines end.
func (cq *CQ) stop() {
	d := &cq.pollers
	if d.stopping.Swap(true) {
		return
	}
	if cq.pool.fakeTime {
		cq.closeQueue()
		return
	}
	d.channelPoller.start()
	d.progress.start()
	cq.hw.Interrupt()
}

// shutDown frees the queue once no driver can be waiting on it.
func (cq *CQ) shutDown() {
	cq.pollers.driving.Lock()
	defer cq.pollers.driving.Unlock()
	cq.pollers.watchdog.timer.Stop()
	cq.pollers.alarm.unset()
	for !cq.tryTurn() {
		yieldAll()
	}
	cq.closeQueue()
	cq.Leave()
}

func (cq *CQ) closeQueue() {
	cq.closed, cq.asleep = true, false
	cq.private.Store(false)
	_ = cq.hw.Close() // there is nobody to tell
}
