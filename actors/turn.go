package actors

import (
	"runtime"
	"sync/atomic"

	"github.com/tagwire/tagwire/internal/race"
)

// The fence that gives up the turn is a fifth of a small send or receive. All that it buys is
// that the holder's second look sees mail whose sender has just found the turn taken. So
// after quietTurns in a row without mail, holders leave it out. Mail that then slips past waits
// for the next holder: its own sender if that waits, or else the driver or the watchdog.
const quietTurns = 64

// turnLock is the right to run a CQ's actors. Nobody sleeps for it.
type turnLock struct{ taken uint32 }

func (t *turnLock) isTaken() bool { return atomic.LoadUint32(&t.taken) != 0 }
func (t *turnLock) take() bool    { return atomic.CompareAndSwapUint32(&t.taken, 0, 1) }
func (t *turnLock) release()      { atomic.StoreUint32(&t.taken, 0) }

// releaseUnfenced follows the holder's earlier accesses, but its later loads may pass it.
func (t *turnLock) releaseUnfenced() {
	if runtime.GOARCH == "amd64" && !race.Enabled { // where every store is a release
		t.taken = 0
	} else {
		t.release()
	}
}
