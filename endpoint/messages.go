package endpoint

import (
	"context"
	"iter"

	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/endpoint/internal/match"
	"github.com/tagwire/tagwire/proto"
)

// RecvMessage is Recv for a message of unknown size, in a buffer of the library's.
// One over the worker's maximum is treated as by [Endpoint.Inbox].
func (r *receiver) RecvMessage(ctx context.Context, tags proto.Match) (m Message, err error) {
	if err := r.check(ctx, tags); err != nil {
		return Message{}, err
	}
	if info, b := r.scope.TakeNow(tags, nil, match.ToLibrary, true); b != nil {
		m.set(info.Tag, info.From, b)
		return m, nil
	}
	it := r.newIterator(tags, nil)
	defer it.stop()
	return it.wait(ctx, nil)
}

// Messages yields matching messages, in buffers of the library's, and ends when
// an Inbox would. A clean end yields no error; any other is yielded last.
//
// It takes a message only while the loop waits for one, so the loop's body can
// receive too, and breaking out loses no message. It does drop notices of ends.
func (r *receiver) Messages(ctx context.Context, tags proto.Match, opts ...InboxOption) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		it := r.newIterator(tags, opts)
		defer it.stop()

		for {
			var m Message
			if err := it.next(ctx, r.check(ctx, tags), &m); err != nil {
				if err = unlessClean(err); err != nil {
					yield(Message{}, err)
				}
				return
			}
			if !yield(m, nil) {
				return
			}
		}
	}
}

var messageFutures actors.Recycler[Message]

// iterator is the match.Sink of Messages. It has room, and holds large messages, only
// while the loop waits. The matcher's lock guards it.
type iterator struct {
	sub      match.Subscription
	receiver *receiver // never changes, even on reuse
	tags     proto.Match
	promise  actors.Promise[Message]
	waiting  bool // promise is bound
}

func (r *receiver) newIterator(tags proto.Match, opts []InboxOption) *iterator {
	r.matcher.Lock()
	defer r.matcher.Unlock()
	it := r.spareIterator
	if r.spareIterator = nil; it == nil {
		it = &iterator{receiver: r}
	}
	it.tags = tags
	r.subscribe(&it.sub, tags, it, opts)
	return it
}

// next is wait into m, unless the message can be taken at once.
func (it *iterator) next(ctx context.Context, cause error, m *Message) (err error) {
	if cause == nil && it.sub.Settled() {
		if info, b := it.receiver.scope.TakeNow(it.tags, nil, match.ToLibrary, true); b != nil {
			m.set(info.Tag, info.From, b)
			return nil
		}
	}
	if *m, err = it.wait(ctx, cause); !it.sub.Settled() {
		it.giveBack()
	}
	return err
}

// giveBack comes before the loop's body, whose receives would otherwise pass the large
// messages that the wait began on.
func (it *iterator) giveBack() {
	it.receiver.matcher.Lock()
	defer it.receiver.matcher.Unlock()
	it.sub.GiveBack()
}

// wait waits for the next message, unless there is a cause to end with.
func (it *iterator) wait(ctx context.Context, cause error) (Message, error) {
	m := it.receiver.matcher
	m.Lock()
	if cause != nil {
		it.sub.Stop(cause)
	}
	if err := it.sub.Over(); err != nil {
		m.Unlock()
		return Message{}, err
	}
	f := messageFutures.Get()
	it.promise.Bind(f, it.receiver.group, it)
	it.waiting = true
	it.sub.Renew()
	m.Unlock()
	return messageFutures.Await(ctx, f)
}

// stop is the last use of it.
func (it *iterator) stop() {
	r := it.receiver
	r.matcher.Lock()
	defer r.matcher.Unlock()
	it.sub.Stop(errCleanEnd)
	it.sub.Reset()
	r.spareIterator = it
}

// Cancel implements actors.Canceler.
func (it *iterator) Cancel(t actors.Ticket, cause error) {
	it.receiver.matcher.Lock()
	defer it.receiver.matcher.Unlock()
	if it.promise.Holds(t) {
		it.sub.Cancel(cause)
	}
}

func (it *iterator) HasRoom() bool { return it.waiting }

func (it *iterator) Push(tag uint64, from *match.Peer, b *match.Buffer) {
	it.resolve(newMessage(tag, from, b), nil)
}

func (it *iterator) PushEnd(p *match.Peer, err error) {
	it.resolve(Message{From: endpointOf(p), Err: err}, nil)
}

func (*iterator) AwaitRoom() {} // the next wait seeks

func (it *iterator) Close(err error) {
	if it.waiting {
		it.resolve(Message{}, err)
	}
}

func (it *iterator) resolve(m Message, err error) {
	it.waiting = false
	it.promise.Resolve(m, err)
}
