// Package hwiotest checks a transport against the contracts of package hwio.
//
//	func TestConformance(t *testing.T) {
//		hwiotest.Run(t, func(t *testing.T) (a, b hwio.Conn) {
//			return hwiotest.Connect(t, myTransport{}, hwio.Options{})
//		})
//	}
//
// Each check is a subtest. One for an optional contract that the transport does
// not implement is skipped, with its reason.
package hwiotest

import (
	"reflect"
	"testing"
	"time"

	"github.com/tagwire/tagwire/hwio"
)

// patience bounds each wait. It is long enough for an emulated machine.
const patience = 60 * time.Second

// Pair returns the two ends of a new connection, not yet attached. The suite
// closes each exactly once, before any cleanup that Pair registered with t.
type Pair func(t *testing.T) (a, b hwio.Conn)

// Option adjusts [Run].
type Option func(*suite)

// Scale multiplies the number of frames and rounds in the checks that repeat
// themselves. A slow transport gives a factor below 1.
func Scale(factor float64) Option { return func(s *suite) { s.scale = factor } }

// ReadsIntoPlace adds the checks for a transport that uses [hwio.Sink.Reserve].
func ReadsIntoPlace() Option { return func(s *suite) { s.reserves = true } }

type suite struct {
	reserves bool
	pair     Pair
	scale    float64
}

// Run checks connections from pair against every contract that they implement.
func Run(t *testing.T, pair Pair, opts ...Option) {
	s := &suite{pair: pair, scale: 1}
	for _, opt := range opts {
		opt(s)
	}
	t.Run("Caps", s.caps)
	t.Run("Idle", s.idle)
	t.Run("Headers", s.headers)
	t.Run("Sizes", s.sizes)
	t.Run("Batches", s.batches)
	t.Run("TakenHasLeft", s.takenHasLeft)
	t.Run("BackPressure", s.backPressure)
	t.Run("Abandon", s.abandon)
	t.Run("AbandonNothing", s.abandonNothing)
	t.Run("StopAfterEach", s.stopAfterEach)
	t.Run("PostFromDeliver", s.postFromDeliver)
	t.Run("Reserve", s.reserve)
	t.Run("ReserveDeclinedMidway", s.reserveDeclinedMidway)
	t.Run("WakeOnFrame", s.wakeOnFrame)
	t.Run("WakeOnRoom", s.wakeOnRoom)
	t.Run("WakeOnClose", s.wakeOnClose)
	t.Run("CloseUnattached", s.closeUnattached)
	t.Run("CloseKeepsTakenFrames", s.closeKeepsTakenFrames)
	t.Run("PostToClosedPeer", s.postToClosedPeer)
	t.Run("Trimmer", s.trimmer)
	t.Run("Lender", s.lender)
	t.Run("Mapper", s.mapper)
	t.Run("RDMA", s.rdma)
}

// count scales a volume.
func (s *suite) count(n int) int { return max(2, int(float64(n)*s.scale)) }

// capability returns conn as an optional interface, or skips the test.
func capability[T any](t *testing.T, conn hwio.Conn) T {
	t.Helper()
	c, ok := conn.(T)
	if !ok {
		t.Skipf("transport %q does not implement %v", conn.Caps().Transport, reflect.TypeFor[T]())
	}
	return c
}
