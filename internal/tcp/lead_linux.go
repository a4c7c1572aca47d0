//go:build !tagwire_portable

package tcp

import "time"

// On one host, a sender's core also does the receiving half of TCP, and waits for the socket's
// lock and cache lines each time that the reader has had them. So a reader that keeps up with a
// dense stream reads it in batches. That adds at most maxLead to a message's latency, and
// about a tenth to the time of a burst. A write or a sleep ends the stream.
const (
	// freeReads come before any lead, so that an exchange never waits, nor reads the clock.
	freeReads = 8
	// denseGap is the longest that a read in a dense stream finds nothing.
	denseGap = 8 * time.Microsecond
	// leadPerRead is how much lead each further read earns.
	leadPerRead = 500 * time.Nanosecond
	maxLead     = 12 * time.Microsecond
)

// lead is a reader's view of a stream. The zero value means that there is none.
type lead struct {
	reads int           // that emptied the socket
	until time.Duration // no read comes before then
}

var epoch = time.Now()

func sinceEpoch() time.Duration { return time.Since(epoch) }

// holds reports whether the next read should be put off.
func (l *lead) holds(now func() time.Duration) bool { return l.reads > freeReads && now() < l.until }

// caughtUp follows a read that took all that there was.
func (l *lead) caughtUp(now func() time.Duration) {
	if l.reads++; l.reads < freeReads {
		return
	}
	at := now()
	if l.reads > freeReads && at-l.until > denseGap {
		l.reads = max(l.reads/2, freeReads) // the sender may only have been interrupted
	}
	l.reads = min(l.reads, freeReads+int(maxLead/leadPerRead))
	l.until = at + time.Duration(l.reads-freeReads)*leadPerRead
}
