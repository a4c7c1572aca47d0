package endpoint

import "github.com/tagwire/tagwire/endpoint/internal/match"

// Message is a message in a buffer that the library allocated.
type Message struct {
	Tag uint64
	// Data is the caller's until Release. It holds no credit, and survives Close.
	Data []byte
	From *Endpoint
	// Err is nil, except in the notice that ReportEnds asks for. That has no data,
	// and says why From will send no more.
	Err error

	owner      *match.Buffer
	generation uint32
	exchanged  bool       // it began an exchange
	inbox      *inboxSink // if it did, or came in a stream on a channel
}

// newMessage hands a whole message to the program.
func newMessage(tag uint64, from *match.Peer, b *match.Buffer) (m Message) {
	m.set(tag, from, b)
	return m
}

// set is newMessage in place. Copying a Message that has only just been written stalls.
func (m *Message) set(tag uint64, from *match.Peer, b *match.Buffer) {
	m.Tag, m.Data, m.From, m.owner, m.generation = tag, b.Payload(), endpointOf(from), b, b.Generation()
}

// Release gives the buffer back for reuse, after which Data and the frames must
// not be used. Forgetting it costs only speed. Releasing twice, or through a
// copy, is harmless.
func (m Message) Release() {
	switch {
	case m.owner != nil && !m.owner.Release(m.generation) || m.inbox == nil:
	case m.exchanged:
		m.inbox.step(stepReleased)
	case len(m.inbox.ch) <= int(m.inbox.notices.Load()):
		m.inbox.topUp()
	}
}

// Frames cuts Data at the boundaries that SendFrames was given. Any other message
// is one frame. After Release it returns nil.
func (m Message) Frames() [][]byte {
	if m.owner == nil || m.owner.Generation() != m.generation {
		return nil
	}
	rest := m.owner.Payload()
	lengths := m.owner.FrameLens(len(rest))
	if lengths == nil {
		return [][]byte{rest}
	}
	frames := make([][]byte, len(lengths))
	for i, n := range lengths {
		frames[i], rest = rest[:n:n], rest[n:]
	}
	return frames
}
