package endpoint

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/proto"
)

const (
	// An Inbox takes no more while its channel holds inboxDepth messages or
	// inboxBytes bytes.
	inboxDepth = 128
	inboxBytes = 4 << 20

	// streamDepth is how many unread messages show a stream. See topUp.
	streamDepth = 8
)

// Inbox delivers matching messages on a channel, in buffers of the library's.
type Inbox struct {
	// C has each peer's messages in the order that they were sent. It is closed
	// when the Inbox ends, and what it holds then stays readable.
	C <-chan Message

	state inboxSink
}

// inboxSink is the match.Sink of an Inbox. The matcher's lock guards it.
type inboxSink struct {
	sub     match.Subscription
	matcher *matcher
	group   *actors.Group
	watch   actors.Promise[struct{}] // carries cancellation
	ch      chan Message
	ended   chan struct{}
	err     error // final once ended is closed
	// notices counts the end notices since the latest message, which readers seldom release.
	// Release reads it without the lock.
	notices atomic.Int32

	pushed    int             // messages
	bytes     int             // in all of them
	before    [inboxDepth]int // bytes, as each of the latest was pushed
	selfFed   bool            // the reader has lived on topUp, and not had to wait
	exchange  exchange
	refilling bool
	pace      readerPace
}

// InboxOption is an option of Inbox and Messages.
type InboxOption struct{ reportEnds bool }

// ReportEnds adds, after each peer's last message, one with no data whose Err
// says why the peer ended. Of the peers that ended before the loop or Inbox
// started, it reports only those with messages still unread.
func ReportEnds() InboxOption { return InboxOption{reportEnds: true} }

// subscribe opens sub. The matcher's lock is held.
func (r *receiver) subscribe(sub *match.Subscription, tags proto.Match, sink match.Sink, opts []InboxOption) {
	sub.Open(r.scope.Matcher, r.scope.From, tags, sink, slices.Contains(opts, ReportEnds()))
}

// Inbox receives matching messages on a channel, until ctx ends or either side closes
// or fails. It needs no size in advance, and takes only a bounded
// amount ahead of its reader.
//
// Release, Send and SendAsync may poll for the reader's next message, where that has been
// sparing it a sleep: for up to about 100 µs, or 250 µs after a large one. They may also yield the core.
//
// A message over the worker's maximum ends it with ErrTooLarge, and stays queued.
func (r *receiver) Inbox(ctx context.Context, tags proto.Match, opts ...InboxOption) *Inbox {
	inbox := new(Inbox)
	s, m := &inbox.state, r.matcher
	s.matcher, s.group = m, r.group
	s.ch, s.ended = make(chan Message, inboxDepth), make(chan struct{})
	inbox.C = s.ch
	r.group.Subscribe()

	err := r.check(ctx, tags)
	m.Lock()
	defer m.Unlock()
	r.subscribe(&s.sub, tags, s, opts)
	s.watch.Bind(actors.NewFuture[struct{}](), r.group, s)
	if s.watch.Watch(ctx, &m.Watcher); err != nil {
		s.sub.Stop(err)
	} else {
		s.sub.Seek()
	}
	return inbox
}

// Err returns why C was closed. It is nil while the Inbox is open, and after a
// clean end: the peer's Close or CloseSend, or the Inbox's own Close.
func (in *Inbox) Err() error {
	select {
	case <-in.state.ended:
		return in.state.err
	default:
		return nil
	}
}

// Close ends the Inbox. What it had taken stays readable from C, and a large message
// that it had begun to receive is left for another receive.
func (in *Inbox) Close() {
	s := &in.state
	s.matcher.Lock()
	s.sub.Stop(errCleanEnd)
	s.matcher.Unlock()
}

var errCleanEnd = errors.New("clean end")

// unlessClean hides the errors that mean a clean end.
func unlessClean(err error) error {
	if errors.Is(err, hwio.ErrPeerClosed) || errors.Is(err, errCleanEnd) {
		return nil
	}
	return err
}

// Cancel implements actors.Canceler.
func (s *inboxSink) Cancel(_ actors.Ticket, cause error) {
	s.matcher.Lock()
	defer s.matcher.Unlock()
	s.sub.Cancel(cause)
}

func (s *inboxSink) HasRoom() bool { return s.hasRoomAfter(len(s.ch)) }

func (s *inboxSink) hasRoomAfter(unread int) bool {
	return unread < inboxDepth &&
		(unread == 0 || s.bytes-s.before[(s.pushed-unread)%inboxDepth] < inboxBytes)
}

func (s *inboxSink) Push(tag uint64, from *match.Peer, b *match.Buffer) {
	var m Message
	m.set(tag, from, b)
	if !s.selfFed || s.exchange.isOpen() {
		m.exchanged = s.beginExchange(from, len(m.Data))
	}
	if s.notices.Load() != 0 {
		s.notices.Store(0)
	}
	s.push(&m)
}

func (s *inboxSink) PushEnd(p *match.Peer, err error) {
	s.notices.Add(1)
	s.push(&Message{From: endpointOf(p), Err: err})
}

func (s *inboxSink) push(m *Message) {
	s.before[s.pushed%inboxDepth] = s.bytes
	s.pushed, s.bytes = s.pushed+1, s.bytes+len(m.Data)
	if m.exchanged || s.selfFed || len(s.ch) >= streamDepth || !s.hasRoomAfter(len(s.ch)+1) {
		m.inbox = s
	}
	s.ch <- *m
	switch unread := len(s.ch); {
	case unread == 0: // a reader was waiting
		s.selfFed = false
		s.group.Fed()
	case unread == inboxDepth/2 && !s.selfFed: // it may be waiting for the poller's processor
		s.group.Fed()
	}
}

// topUp lets the reader of a stream fetch the next batch itself, when it releases the
// last message that it has. It then needs no other goroutine, and no other core.
func (s *inboxSink) topUp() {
	s.matcher.Lock()
	if s.selfFed = true; s.sub.Behind() {
		s.sub.Seek()
	}
	streamer := s.sub.Streamer()
	s.matcher.Unlock()
	if streamer != nil && s.sub.TakeBatch(streamer) {
		s.group.StoodIn()
	} else {
		s.group.StandIn(func() bool { return len(s.ch) > 0 })
	}
}

func (s *inboxSink) Close(err error) {
	s.err = unlessClean(err)
	s.endExchange(false)
	s.watch.Resolve(struct{}{}, nil)
	close(s.ended)
	close(s.ch)
	s.group.Unsubscribe()
	s.group.Fed()
}
