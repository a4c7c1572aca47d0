package perf

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/proto"
)

// Limits on a Spec. A server refuses a request that exceeds one.
const (
	MaxSize     = 1 << 30 // bytes in a message, and in one message of every peer together
	MaxWindow   = 1 << 20 // messages in flight
	MaxPeers    = 4096
	MaxRanks    = 256
	MaxLanes    = config.MaxLanes
	MaxDuration = time.Hour // of all the turns together
	MaxTurns    = 1000

	maxNameLength = 64 // bytes in the name of a transport or scheme
)

const (
	// maxWindowBytes shrinks the window of large messages, so that a pass, which
	// ends on a whole window, overruns its duration only a little.
	maxWindowBytes = 128 << 20
	// maxGoroutines shrinks a window of goroutines, each of which has a meter of 30 KiB.
	maxGoroutines = 1 << 14
	// grace is the time that a measurement may take beyond its duration.
	grace = time.Minute
)

// Spec says what to measure. A zero Window, Peers, Ranks or Bulk means the test's
// default, and a zero Transport, Scheme or Lanes the library's.
type Spec struct {
	Test     string        `json:"test"`
	Size     int           `json:"size"` // bytes in a message
	Duration time.Duration `json:"duration_ns"`
	Window   int           `json:"window,omitempty"` // messages in flight
	Peers    int           `json:"peers,omitempty"`  // endpoints besides the session's own
	Ranks    int           `json:"ranks,omitempty"`  // processes in a group
	Bulk     int           `json:"bulk,omitempty"`   // bytes in a competing transfer
	Cell     Cell          `json:"cell,omitempty"`   // for the test of that name
	// Turns is how many timed passes there are, each of Duration. Zero means one.
	Turns int `json:"turns,omitempty"`

	Transport string `json:"transport,omitempty"`
	Scheme    string `json:"scheme,omitempty"`
	Lanes     int    `json:"lanes,omitempty"`
	// Cancellable gives every operation a context that can be cancelled.
	Cancellable bool `json:"cancellable,omitempty"`

	// Loop, if not nil, ends the timed pass by returning false, as
	// testing.B.Loop does. Duration is then only an upper bound.
	Loop func() bool `json:"-"`
	// Ready, if not nil, is called after the warm-up. Timing starts when it returns.
	Ready func() error `json:"-"`
}

// Resolve checks s against the limits, and fills in its test's defaults.
func (s Spec) Resolve() (Spec, error) {
	test, err := Find(s.Test)
	if err != nil {
		return s, err
	}
	if len(s.Transport) > maxNameLength || len(s.Scheme) > maxNameLength {
		return s, fmt.Errorf("the name of a transport or scheme has at most %d bytes", maxNameLength)
	}
	if longest := MaxDuration / time.Duration(s.turns()); s.Duration <= 0 || s.Duration > longest {
		return s, fmt.Errorf("duration %v is out of range: want more than 0 and at most %v", s.Duration, longest)
	}
	if s.Cell != 0 && s.Test != CellTest {
		return s, fmt.Errorf("the %s test has no cells", s.Test)
	}
	if _, err := s.options(); err != nil {
		return s, err
	}
	err = errors.Join(
		inRange("size", s.Size, 1, cmp.Or(test.maxSize, MaxSize)),
		inRange("window", s.Window, 0, MaxWindow),
		inRange("peers", s.Peers, 0, MaxPeers),
		inRange("ranks", s.Ranks, 0, MaxRanks),
		inRange("bulk", s.Bulk, 0, MaxSize),
		inRange("turns", s.Turns, 0, MaxTurns),
		inRange("lanes", s.Lanes, 0, MaxLanes),
	)
	if err != nil {
		return s, err
	}

	s.Size = test.fit(s.Size)
	s.Window = min(setting(s.Window, test.window), cmp.Or(test.maxWindow, MaxWindow), max(1, cmp.Or(test.windowBytes, maxWindowBytes)/s.Size))
	s.Peers = setting(s.Peers, test.peers)
	s.Bulk = setting(s.Bulk, test.bulk)
	if s.Ranks = setting(s.Ranks, test.Ranks); s.Ranks > MaxSize/s.Size {
		return s, fmt.Errorf("%d ranks with %d bytes each exceed %d bytes", s.Ranks, s.Size, MaxSize)
	}
	if s.Peers > MaxSize/s.Size {
		return s, fmt.Errorf("%d peers with %d bytes each exceed %d bytes", s.Peers, s.Size, MaxSize)
	}
	return s, nil
}

func inRange(name string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%s %d is out of range: want %d to %d", name, value, least, most)
	}
	return nil
}

// setting is the value asked for or else the default, and zero if the test has
// no default.
func setting(asked, byDefault int) int {
	if byDefault == 0 {
		return 0
	}
	return cmp.Or(asked, byDefault)
}

func (s Spec) options() ([]tagwire.Option, error) {
	var opts []tagwire.Option
	if s.Transport != "" {
		opts = append(opts, tagwire.WithTransports(s.Transport))
	}
	if s.Lanes != 0 {
		opts = append(opts, tagwire.WithLanes(s.Lanes))
	}
	if s.Scheme != "" {
		scheme, err := proto.ParseScheme(s.Scheme)
		if err != nil {
			return nil, err
		}
		opts = append(opts, tagwire.WithScheme(scheme))
	}
	return opts, nil
}

func (s Spec) turns() int { return max(s.Turns, 1) }

// timed is the duration of all the timed passes.
func (s Spec) timed() time.Duration { return s.Duration * time.Duration(s.turns()) }

// WarmUp is the duration of the pass before the timed ones.
func (s Spec) WarmUp() time.Duration { return min(s.timed()/5, 100*time.Millisecond) }
