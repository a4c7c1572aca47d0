//go:build !tagwire_portable

package completion_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/internal/completion"
	"github.com/tagwire/tagwire/internal/testutil/property"
)

// pipe is a source that reads a byte at each poll, and asks for one event to sleep.
type pipe struct {
	t      require.TestingT
	fds    [2]int
	bell   *completion.Bell
	unread int
}

func newPipe(t require.TestingT, cq *completion.CQ) *pipe {
	p := &pipe{t: t}
	require.NoError(t, unix.Pipe2(p.fds[:], unix.O_NONBLOCK|unix.O_CLOEXEC))
	p.bell = cq.Add(p, true)
	return p
}

func (p *pipe) write() {
	_, err := unix.Write(p.fds[1], []byte{0})
	require.NoError(p.t, err)
	p.unread++
}

func (p *pipe) Poll() bool {
	n, _ := unix.Read(p.fds[0], make([]byte, 1))
	p.unread -= max(n, 0)
	return n > 0
}

func (p *pipe) Arm() bool {
	require.NoError(p.t, p.bell.WatchOnce(p.fds[0], completion.Readable))
	return true
}

func (p *pipe) close() {
	p.bell.Unwatch(p.fds[0])
	p.bell.Remove()
	require.NoError(p.t, unix.Close(p.fds[0]))
	require.NoError(p.t, unix.Close(p.fds[1]))
}

func TestARequestForOneEventRingsOnce(t *testing.T) {
	cq := newCQ(t)
	p := newPipe(t, cq)
	defer p.close()
	p.bell.Remove()
	bell := cq.Add(new(idle), true)
	cq.Poll()
	p.write() // and never read

	for range 4 { // enough for the poller to begin guessing
		require.NoError(t, bell.WatchOnce(p.fds[0], completion.Readable))
		rings := 0
		for range 5 {
			require.True(t, cq.Arm())
			if cq.Poll(); bell.Fired() {
				rings++
			}
		}
		require.Equal(t, 1, rings)
	}
}

// Whatever came before, input on an armed source is read within a few wake-ups, even if
// the source that the poller expects has input every time.
func TestNoInputIsMissed(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		cq, err := completion.NewCQ()
		require.NoError(t, err)
		defer func() { require.NoError(t, cq.Close()) }()
		pipes := []*pipe{newPipe(t, cq), newPipe(t, cq), newPipe(t, cq)}
		defer func() {
			for _, p := range pipes {
				p.close()
			}
		}()
		which := rapid.SampledFrom([]int{0, 0, 0, 0, 1, 2})

		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) { pipes[which.Draw(t, "pipe")].write() },
			"arm":   func(*rapid.T) { cq.Arm() },
			"spin": func(t *rapid.T) {
				for range rapid.IntRange(1, 80).Draw(t, "polls") {
					cq.Poll()
				}
			},
			"replace": func(t *rapid.T) {
				i := which.Draw(t, "pipe")
				pipes[i].close()
				pipes[i] = newPipe(t, cq)
			},
			"read": func(t *rapid.T) {
				p, rival := pipes[which.Draw(t, "pipe")], pipes[0]
				p.write()
				for left := 32 * (p.unread + 1); p.unread > 0; left-- {
					require.Positive(t, left)
					if p != rival && rival.unread == 0 {
						rival.write()
					}
					if cq.Arm() {
						cq.Wait()
					}
					cq.Poll()
				}
			},
		})
	})
}
