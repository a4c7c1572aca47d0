package turn

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// nap is how often a CQ with no driver checks that callers still poll it.
	nap = time.Millisecond
	// streakLimit is how many waits in a row callers must finish by their own
	// polling, with nobody else woken, before the feeder gets out of their way.
	streakLimit = 64
)

// duty decides who polls a CQ when callers do not. At all times either a driver
// (the feeder or the progress goroutine) is on, or the watchdog is running.
//
//	            somebody parks                  callers stop polling
//	feeder <--------------------- watchdog -----------------------> progress
//	       --------------------->          <-----------------------
//	         nobody is parked             callers poll, or somebody parks
type duty struct {
	driving sync.Mutex // held by the driver that is on

	feeder, progress driver
	stopping         atomic.Bool

	watchdog     *time.Timer
	watchdogOn   atomic.Bool
	callerPolled atomic.Bool // since the watchdog last looked

	demand atomic.Int32 // parked goroutines and channels that await results
	ready  atomic.Int32 // parked goroutines that were woken and have yet to run
	woke   atomic.Bool  // a channel was fed since the poller last yielded
	streak atomic.Int32 // see streakLimit
	spent  atomic.Bool  // the last goroutine to park had already spun in vain
}

type driver struct {
	on    atomic.Bool
	wake  chan struct{} // one token for each change of on to true
	pacer pacer
}

func (d *driver) start() (started bool) {
	if d.on.Load() || !d.on.CompareAndSwap(false, true) {
		return false
	}
	d.wake <- struct{}{}
	return true
}

func (d *duty) wantsFeeder() bool {
	return d.demand.Load() > 0 && d.streak.Load() < streakLimit
}

func (d *duty) endStreak() {
	if d.streak.Load() != 0 {
		d.streak.Store(0)
	}
}

// callFeeder puts the feeder on, in place of the progress goroutine.
func (cq *CQ) callFeeder() {
	if cq.duty.feeder.start() && cq.duty.progress.on.Load() {
		cq.hw.Interrupt()
	}
}

// summon makes sure that a driver takes the turn soon.
func (cq *CQ) summon() {
	d := &cq.duty
	d.endStreak()
	if d.demand.Load() > 0 {
		cq.callFeeder()
	} else if !d.feeder.on.Load() {
		d.progress.start()
	}
	cq.hw.Interrupt()
}

func (cq *CQ) startWatchdog() {
	if d := &cq.duty; !d.watchdogOn.Load() && !d.watchdogOn.Swap(true) {
		d.watchdog.Reset(nap)
	}
}

// checkCallers is the watchdog.
func (cq *CQ) checkCallers() {
	d := &cq.duty
	d.watchdogOn.Store(false)
	switch {
	case d.stopping.Load() || d.feeder.on.Load() || d.progress.on.Load():
	case d.callerPolled.Swap(false):
		cq.startWatchdog()
	default:
		cq.summon()
	}
}

// runProgress is the body of the CQ's pinned goroutine.
func (cq *CQ) runProgress() {
	runtime.LockOSThread()
	// Ending the thread would kill any child process that it once started with
	// a parent-death signal.
	defer runtime.UnlockOSThread()

	d := &cq.duty
	cq.serve(&d.progress, func() bool {
		return cq.private.Load() || !d.feeder.on.Load() && !d.callerPolled.Load()
	})
	cq.shutDown()
}

// runFeeder is the body of the CQ's unpinned goroutine. Unlike the pinned one,
// it can hand its thread straight to a goroutine that it wakes.
func (cq *CQ) runFeeder() {
	cq.serve(&cq.duty.feeder, cq.duty.wantsFeeder)
}

// serve drives the CQ whenever me is called on, for as long as it is needed.
func (cq *CQ) serve(me *driver, needed func() bool) {
	d := &cq.duty
	for !d.stopping.Load() {
		<-me.wake
		d.driving.Lock()
		cq.drive(me, needed)
		d.driving.Unlock()

		if me == &d.feeder {
			d.callerPolled.Store(true)
		}
		me.on.Store(false)
		if d.wantsFeeder() {
			cq.callFeeder()
		} else {
			cq.startWatchdog()
		}
	}
}

// drive polls while there is work, spins a little, and then sleeps.
func (cq *CQ) drive(me *driver, needed func() bool) {
	d := &cq.duty
	me.pacer.begin()
	for spin := !d.spent.Swap(false); !d.stopping.Load(); {
		worked, sleep := false, false
		// A caller that is spinning does the polling, and needs no rival.
		if !cq.group.spinning.Load() && cq.tryTurn() {
			cq.asleep = false
			worked = cq.mail.pending.Load()
			worked = cq.poll() || worked
			sleep = !worked && !spin && needed() && cq.arm()
			cq.asleep = sleep
			cq.Leave()
		} else if !spin {
			yieldAll()
		}

		switch {
		case sleep:
			cq.hw.Wait()
			continue
		case worked:
			if spin {
				me.pacer.won()
			}
			me.pacer.begin()
			spin = true
		}
		if !needed() {
			return
		}
		if d.ready.Load() > 0 || d.woke.Load() && d.woke.Swap(false) {
			runtime.Gosched()
		}
		if spin && !worked && !me.pacer.again(me == &d.feeder) {
			me.pacer.lost()
			spin = false
		}
		if d.spent.Load() && d.spent.Swap(false) {
			spin = false
		}
	}
}

func (cq *CQ) arm() (armed bool) {
	defer cq.supervise()
	return cq.hw.Arm()
}

// stop makes the CQ's goroutines end.
func (cq *CQ) stop() {
	d := &cq.duty
	if d.stopping.Swap(true) {
		return
	}
	if cq.pool.fakeTime {
		cq.closeQueue()
		return
	}
	d.feeder.start()
	d.progress.start()
	cq.hw.Interrupt()
}

// shutDown frees the queue once no driver can be waiting on it.
func (cq *CQ) shutDown() {
	cq.duty.driving.Lock()
	defer cq.duty.driving.Unlock()
	cq.duty.watchdog.Stop()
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
