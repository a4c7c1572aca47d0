package connect

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/cpus"
)

func TestNewNamesWhatWouldBeAccepted(t *testing.T) {
	register(t, &fake{name: "absent", openErr: errors.New("no such card")})
	register(t, &fake{name: "card", attrs: hwio.Attributes{Devices: []string{"card_0:1 active, 100 Gb/s"}}})
	attempt := func(names, devices []string) error {
		cfg := config.Default()
		cfg.Transports, cfg.Devices = names, devices
		c, err := New(&cfg)
		if err != nil {
			return err
		}
		return c.Close()
	}
	assert.Regexp(t, `unknown transport "smh".*want one of absent, card, .*tcp`, attempt([]string{"smh"}, nil))
	assert.ErrorContains(t, attempt([]string{"rc"}, nil), "hwio/verbs")
	assert.Regexp(t, `no usable transport \(absent: no such card\).*"tcp"`, attempt([]string{"absent"}, nil))
	assert.Regexp(t, `unknown device "card_1".*want one of .*card_0.*absent: no such card`, attempt(nil, []string{"card_1"}))
	assert.NoError(t, attempt([]string{"absent", "TCP"}, nil))
	assert.NoError(t, attempt(nil, []string{"card_0", "card_0:1:3"}))
}

func TestStatusAndDomains(t *testing.T) {
	one, two := fakeDomain{id: 1}, fakeDomain{id: 2}
	register(t, &fake{name: "absent", openErr: errors.New("no such card")})
	register(t, &fake{name: "a", attrs: hwio.Attributes{Devices: []string{"dev"}, Domains: []hwio.Domain{one}}})
	register(t, &fake{name: "b", attrs: hwio.Attributes{Domains: []hwio.Domain{one, two}}})
	w := newWorker(t, transports("absent", "a", "b"))

	assert.Equal(t, []hwio.Domain{one, two}, w.Domains())
	assert.Equal(t, TransportStatus{Name: "a", Devices: []string{"dev"}}, w.Transports()[0])
	assert.Contains(t, w.Transports(), TransportStatus{Name: "absent", Err: errors.New("no such card")})
	assert.Contains(t, w.Transports(), TransportStatus{Name: tcpName, Err: errNotListed})
}

func TestChoiceFollowsTheDialler(t *testing.T) {
	register(t, &fake{name: "good", attrs: hwio.Attributes{Rank: 1000}})
	register(t, &fake{name: "best", attrs: hwio.Attributes{Rank: 2000}})
	register(t, &fake{name: "odd", attrs: hwio.Attributes{Rank: -1}})
	for name, c := range map[string]struct {
		dialler, listener     setting
		chosen, refused       string
		diallerSees, lastSees string
	}{
		"by rank":           {transports(), transports(), "best", "good", "best was preferred", "best was preferred"},
		"in its order":      {transports("good", "best"), transports("best", "good"), "good", "best", "good was preferred", "good was preferred"},
		"TCP first":         {transports(tcpName, "best"), transports(), tcpName, "best", "tcp was preferred", "tcp was preferred"},
		"listener's limits": {transports(), transports("good"), "good", "best", "^at the peer: not among", "^not among"},
		"not unasked":       {transports(), transports("odd", tcpName), tcpName, "odd", "^used only on request", "^at the peer: used only"},
		"on request":        {transports("odd"), transports(), "odd", tcpName, "^not among", "^at the peer: not among"},
	} {
		t.Run(name, func(t *testing.T) {
			dialled, accepted := pair(newWorker(t, c.dialler), newWorker(t, c.listener), anyPort)
			for _, s := range []*Session{dialled, accepted} {
				assert.Equal(t, c.chosen, transportOf(s))
				assert.Len(t, s.Refused, len(hwio.Transports()), "all but one of those and TCP")
			}
			assert.Regexp(t, c.diallerSees, refusalOf(dialled, c.refused))
			assert.Regexp(t, c.lastSees, refusalOf(accepted, c.refused))
		})
	}
}

func TestNoTransportInCommon(t *testing.T) {
	server := newWorker(t)
	t.Run("with a transport that the listener lacks", func(t *testing.T) {
		register(t, &fake{name: "new"})
		err := newWorker(t, transports("new")).failDial(server.listen(anyPort))
		assert.ErrorIs(t, err, hwio.ErrUnsupported)
		assert.Regexp(t, "new: at the peer: not built into the program; .*tcp: not among", err)
	})
	server.awaitLog("no transport in common")
}

func TestOneSidedFailureFallsBackToTCP(t *testing.T) {
	send := func(link hwio.Link, n int) (err error) {
		for ; n > 0 && err == nil; n-- {
			err = link.Send([]byte("chatter"))
		}
		return err
	}
	for name, other := range map[string]func(context.Context, hwio.Link) error{
		"has succeeded":   func(context.Context, hwio.Link) error { return nil },
		"is receiving":    func(_ context.Context, link hwio.Link) error { _, err := link.Recv(); return err },
		"is sending":      func(_ context.Context, link hwio.Link) error { return send(link, 4*linkAhead) },
		"waits elsewhere": func(ctx context.Context, _ hwio.Link) error { <-ctx.Done(); return ctx.Err() },
	} {
		for side, diallerFails := range map[string]bool{"listener": true, "dialler": false} {
			t.Run(side+" "+name, func(t *testing.T) {
				f := register(t, &fake{name: "flaky", connect: func(ctx context.Context, link hwio.Link) error {
					switch {
					case link.Lane() == 0:
						return nil
					case link.Dialler() == diallerFails:
						return errors.New("port\ndown")
					}
					return other(ctx, link)
				}})
				both := transports("flaky", tcpName)
				failed, bystander := pair(newWorker(t, both, lanes(2)), newWorker(t, both), anyPort)
				if !diallerFails {
					failed, bystander = bystander, failed
				}
				assert.Equal(t, "port?down", refusalOf(failed, "flaky"))
				assert.Equal(t, "at the peer: port?down", refusalOf(bystander, "flaky"))
				assert.Zero(t, f.conns.Load())
				requireJoined(t, failed.Conns, bystander.Conns)
			})
		}
	}
}

func TestAConnectionWithTooSmallAPayloadIsRefused(t *testing.T) {
	const reason = "Caps.MaxPayload is 32767 bytes, and must be at least 32768 (hwio.MinPayload)"
	for name, short := range map[string]func(hwio.Link) bool{
		"on both sides":    func(hwio.Link) bool { return true },
		"at the dialler":   hwio.Link.Dialler,
		"at the listener":  func(link hwio.Link) bool { return !link.Dialler() },
		"on a second lane": func(link hwio.Link) bool { return link.Lane() == 1 },
	} {
		t.Run(name, func(t *testing.T) {
			register(t, &fake{name: "narrow", caps: func(link hwio.Link) hwio.Caps {
				if short(link) {
					return hwio.Caps{MaxPayload: hwio.MinPayload - 1}
				}
				return hwio.Caps{MaxPayload: hwio.MinPayload}
			}})
			both := transports("narrow", tcpName)
			dialled, accepted := pair(newWorker(t, both, lanes(2)), newWorker(t, both), anyPort)
			for _, s := range []*Session{dialled, accepted} {
				require.Equal(t, tcpName, transportOf(s))
				assert.Contains(t, refusalOf(s, "narrow"), reason)
			}

			err := newWorker(t, transports("narrow"), lanes(2)).failDial(newWorker(t, both).listen(anyPort))
			assert.ErrorIs(t, err, hwio.ErrUnsupported)
			assert.ErrorContains(t, err, reason)
		})
	}
}

func TestHangingTransportLeavesTimeForTheNext(t *testing.T) {
	register(t, &fake{name: "slow", connect: func(ctx context.Context, _ hwio.Link) error { <-ctx.Done(); return ctx.Err() }})
	client, server := newWorker(t, transports("slow", tcpName)), newWorker(t, transports("slow", tcpName))
	addr := server.listen(anyPort)
	// A busy machine may miss a short deadline altogether, so lengthen it until one is met.
	for client.timeout = 100 * time.Millisecond; client.timeout < patience; client.timeout *= 2 {
		if s, err := client.Dial(t.Context(), addr, DialOptions{}); err == nil {
			defer s.Close()
			assert.Equal(t, tcpName, transportOf(s))
			assert.Contains(t, refusalOf(s, "slow"), "did not connect within")
			return
		}
	}
	t.Fatal("no dial fell back")
}

func TestLinkCarriesMessagesAndItsOwnSecret(t *testing.T) {
	register(t, &fake{name: "chatty", connect: func(_ context.Context, link hwio.Link) error {
		assert.ErrorIs(t, link.Send(make([]byte, hwio.MaxLinkMessage+1)), hwio.ErrTooLarge)
		assert.NotNil(t, link.Socket())
		for _, size := range []int{0, 1, hwio.MaxLinkMessage} {
			assert.NoError(t, link.Send(make([]byte, size)))
			got, err := link.Recv()
			assert.NoError(t, err)
			assert.Len(t, got, size)
		}
		if link.Dialler() {
			_, err := link.Recv()
			assert.ErrorContains(t, err, "no more to say")
		}
		return nil
	}})
	w := newWorker(t, transports("chatty"), lanes(3))
	secrets := map[[32]byte]bool{}
	for range 2 {
		dialled, accepted := pair(w, w, anyPort)
		require.Equal(t, dialled.Conns, accepted.Conns, "both ends have one lane index and secret")
		for lane, conn := range dialled.Conns {
			assert.Equal(t, lane, conn.(*fakeConn).lane)
			secrets[conn.(*fakeConn).secret] = true
		}
	}
	assert.Len(t, secrets, 6)
}

func TestLaneCount(t *testing.T) {
	register(t, &fake{name: "plain"})
	register(t, &fake{name: "lender", lends: true})
	for _, c := range []struct {
		transport                         string
		dialler, listener, conns, readers int
	}{
		{tcpName, 0, 0, 1, 0}, {tcpName, 0, 3, 3, 0}, {tcpName, 2, 3, 2, 0}, {tcpName, config.MaxLanes, 0, config.MaxLanes, 0},
		{"plain", 0, 0, 1, 0}, {"plain", 0, 4, 4, 0}, {"plain", 1, 4, 1, 0},
		{"lender", 0, 0, 1, min(2, cpus.Count(), runtime.GOMAXPROCS(0)) - 1}, {"lender", 1, 4, 1, 0}, {"lender", 0, 4, 1, 3},
	} {
		only := transports(c.transport)
		dialled, accepted := pair(newWorker(t, only, lanes(c.dialler)), newWorker(t, only, lanes(c.listener)), anyPort)
		for _, s := range []*Session{dialled, accepted} {
			assert.Len(t, s.Conns, c.conns, c)
			assert.Equal(t, c.readers, s.Readers, c)
		}
		if c.transport == tcpName {
			requireJoined(t, dialled.Conns, accepted.Conns)
		}
	}
}
