package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// bulkRig is a driver on a fake clock.
type bulkRig struct {
	bulkRun
	now  time.Duration
	idle bool // no goroutine waits
}

const bulkPoll = 10 * time.Microsecond

func (r *bulkRig) pollInVain() bool {
	r.now += bulkPoll
	return r.goesOn(func() time.Duration { return r.now }, func() bool { return !r.idle })
}

// keeps returns how long the driver keeps its processor, if after a gap it moves those bytes,
// and then each more between its polls.
func (r *bulkRig) keeps(gap time.Duration, bytes, each int) time.Duration {
	r.now += gap
	start := r.now + bulkPoll
	for r.moved = bytes; r.pollInVain(); {
		r.moved = each
	}
	return r.now - start
}

func TestADriverThatReturnsToBulkWorkKeepsItsProcessorForARun(t *testing.T) {
	r := new(bulkRig)
	require.Equal(t, maxBulkRun, r.keeps(minBulkGap, minBulk, 1))
	require.Zero(t, r.keeps(minBulkGap/2, minBulk, minBulk), "the goroutines were quick")
	require.Equal(t, maxBulkWait, r.keeps(minBulkGap, minBulk, 0), "the peer has stopped")
	require.Zero(t, r.keeps(minBulkGap, minBulk-1, 1))
	r.idle = true
	require.Zero(t, r.keeps(minBulkGap, minBulk, 1))
}

type bulkSource struct {
	idleSource
	*Ref
	wakes bool
}

func (s bulkSource) Poll() bool {
	if s.Moved(minBulk); s.wakes {
		s.CQ().Group().Fed()
	}
	return true
}

func TestAPollThatWakesAGoroutineEndsTheRun(t *testing.T) {
	p := spawn(t, newPool(t, PoolOptions{}), nil)
	for _, wakes := range []bool{false, true} {
		me := &driver{bulk: bulkRun{until: time.Hour}}
		p.do(func() {
			bell := p.Poll(bulkSource{Ref: p.Ref, wakes: wakes}, false)
			defer bell.Remove()
			bell.Heat()
			p.CQ().pollAs(me)
		})
		if wakes {
			require.Zero(t, me.bulk)
		} else {
			require.Equal(t, bulkRun{moved: minBulk, until: time.Hour}, me.bulk)
		}
	}
}
