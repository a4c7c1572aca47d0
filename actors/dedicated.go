package actors

import "time"

// With dedicated progress, a message passes through three threads in each process, which
// may be more than there are cores or processors. One that spun would hold up the next,
// and a pinned one that sleeps costs two or three wake-ups of threads. So in step 3 of their
// waits they give up both the core and the processor, but stay runnable. With only one
// of either, that takes twice as long as sleeping.

const (
	// maxDedicatedYields outlasts a round trip between sleepers, or they could never get back
	// to yielding.
	maxDedicatedYields = 500 * time.Microsecond
	// maxDedicatedPause is their maxYieldPause, which spreads that time as thinly.
	maxDedicatedPause = 128
)

// yieldsProcessors reports whether the pool's pollers and waiters do so.
func (p *Pool) yieldsProcessors() bool { return p.dedicated && host.parallel }

// yieldDedicated is pacer.yield for those threads. It goes on though nobody takes the core,
// since the next thread in line may be on another.
func (p *pacer) yieldDedicated() bool {
	now, allowed := threadYields.try(monotonic(), yieldThreadAndProcessor)
	p.yielded = allowed // a ban is no failure, and has its own back-off
	return allowed && now-p.toPeer.since < maxDedicatedYields
}
