package actorwire

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tagwire/tagwire"
)

// Option is a setting for [Start]. The zero Option changes nothing.
type Option struct{ set func(*settings) }

type settings struct {
	advertised   string
	codec        Codec
	kinds        map[string]*actor.Props
	listen       []tagwire.ListenOption
	listenerWait time.Duration
}

// WithAdvertisedAddress sets the address in this node's PIDs, which other nodes dial. By
// default it is the listener's, which other hosts cannot use if that is a wildcard.
func WithAdvertisedAddress(addr string) Option {
	return Option{func(s *settings) { s.advertised = addr }}
}

// WithCodec has c carry the messages that are neither protobuf nor []byte.
func WithCodec(c Codec) Option { return Option{func(s *settings) { s.codec = c }} }

// WithKind is [Node.Register], before any other node can ask.
func WithKind(kind string, props *actor.Props) Option {
	return Option{func(s *settings) { s.kinds[kind] = props }}
}

// WithListenOptions gives the node's listener options, such as [tagwire.Admit].
func WithListenOptions(opts ...tagwire.ListenOption) Option {
	return Option{func(s *settings) { s.listen = append(s.listen, opts...) }}
}

// WithListenerWait sets how long a spawn, or the first messages to an address, wait for a node
// to start there. The default is 2 s. Messages to a node that was lost, or failed to start,
// in the last minute get one dial and no wait.
func WithListenerWait(d time.Duration) Option {
	return Option{func(s *settings) { s.listenerWait = d }}
}
