//go:build !tagwire_portable

package failover

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/internal/testutil/child"
	"github.com/tagwire/tagwire/internal/testutil/relay"
	"github.com/tagwire/tagwire/internal/testutil/sockets"
)

type proxyArgs struct{ Front, Back string }

var unixProxy = child.Define("Unix proxy", func(self *child.Self, args proxyArgs) {
	_ = os.Remove(args.Front) // left by the last one, if any
	relay.New(self, args.Back, relay.Options{Network: "unix", Addr: args.Front})
	self.Say("up")
	self.Hear()
})

func TestProxyOnAUnixSocketIsNotThePeer(t *testing.T) {
	testutil.Need(t, "tcp")
	a, b, args := newEnd(t), newEnd(t), proxyArgs{sockets.Path(t), sockets.Path(t)}
	ln := b.listen(t, "unix://"+args.Back)
	proxy := unixProxy.Start(t, args)
	proxy.Expect("up")
	connect(t, a, b, ln, "unix://"+args.Front)
	proxy.Kill()
	unixProxy.Start(t, args).Expect("up")
	exchange(t, a, b, 8)
}

type neighbourArgs struct {
	Addr  string
	Dials bool
}

var neighbour = child.Define("neighbour", func(self *child.Self, args neighbourArgs) {
	if e := newEnd(self); args.Dials {
		e.dial(self, args.Addr)
	} else {
		e.listen(self, args.Addr)
	}
	self.Say("up")
	self.Hear()
})

func TestKilledPeerOnAUnixSocketIsLostAtOnce(t *testing.T) {
	testutil.Need(t, "tcp")
	container := []child.Option{child.InNamespaces(unix.CLONE_NEWPID | unix.CLONE_NEWNET)}
	for name, opts := range map[string][]child.Option{
		"dialler": nil, "listener": nil, "dialler in a container": container, "listener in a container": container,
	} {
		t.Run(name, func(t *testing.T) {
			e, args := newEnd(t), neighbourArgs{"unix://" + sockets.Path(t), strings.HasPrefix(name, "dialler")}
			var ln *tagwire.Listener
			if args.Dials {
				ln = e.listen(t, args.Addr)
			}
			peer := neighbour.Start(t, args, opts...)
			if peer.Expect("up"); args.Dials {
				e.accept(t, ln)
			} else {
				e.dial(t, args.Addr)
			}
			peer.Kill()
			require.ErrorIs(t, awaitEnd(t, e.Endpoint), tagwire.ErrPeerLost)
		})
	}
}
