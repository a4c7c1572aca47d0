package rma

import (
	"time"

	"github.com/tagwire/tagwire/internal/backoff"
	"github.com/tagwire/tagwire/memh"
)

// maxRefusals bounds the keys that are remembered as refused. Past it all are forgotten.
const maxRefusals = 16 << 10

// refusals has the keys for which no lease could be had. Each is asked for again after a
// pause, since the cause may pass: a limit on locked memory or descriptors, or a lane that is
// back from failover here and not yet at the peer. The zero value is empty.
type refusals struct{ byKey map[memh.Key]refusal }

type refusal struct{ at, pause time.Duration }

// stands reports whether it is too soon to ask for key.
func (rs *refusals) stands(key memh.Key, now time.Duration) bool {
	r, ok := rs.byKey[key]
	return ok && now-r.at < r.pause
}

func (rs *refusals) add(key memh.Key, now time.Duration) {
	last, known := rs.byKey[key]
	if rs.byKey == nil || !known && len(rs.byKey) == maxRefusals {
		rs.byKey = make(map[memh.Key]refusal)
	}
	rs.byKey[key] = refusal{now, backoff.AfterRefusal(last.pause)}
}
