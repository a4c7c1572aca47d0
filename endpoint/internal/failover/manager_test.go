package failover

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tagwire/tagwire/internal/connect"
	"github.com/tagwire/tagwire/internal/journal"
)

var errCut = errors.New("cut")

// resumer only says that the session can be redialled.
type resumer struct{ connect.Resumer }

// host records the commands for the journals.
type host struct {
	Host
	commands []journal.Command
}

func (h *host) Command(_ int, c journal.Command) { h.commands = append(h.commands, c) }

func dialler(lanes ...laneState) *Manager {
	return &Manager{host: new(host), session: &connect.Session{Dialled: true, Resumer: resumer{}}, lanes: lanes}
}

// down is a lane whose last redial failed with err.
func down(err error) laneState {
	return laneState{route: nothing, cause: errCut, redial: redial{err: err}}
}

func TestFailoverIsHopelessOnlyOnceEveryWayIsGone(t *testing.T) {
	gone, up := down(connect.ErrGone), laneState{up: true}
	assert.NoError(t, dialler(up, gone).hopeless())
	assert.NoError(t, dialler(gone, up).hopeless())
	assert.NoError(t, dialler(gone, down(connect.ErrNoListener)).hopeless(), "a proxy may be restarting")
	assert.ErrorIs(t, dialler(gone, gone).hopeless(), connect.ErrGone)

	m := dialler(down(nil))
	assert.NoError(t, m.hopeless())
	m.session.Resumer = nil
	assert.ErrorIs(t, m.hopeless(), errCut)

	m = dialler(laneState{route: borrowed}, gone)
	m.peerEnded = true
	assert.NoError(t, m.hopeless(), "lane 0 may have the peer's last frames")
	m.lanes[0] = down(nil)
	assert.ErrorIs(t, m.hopeless(), io.EOF)
}

func TestOnlyALaneThatIsUpOnItsOwnConnectionCarriesOthers(t *testing.T) {
	unfit := []laneState{down(nil), {route: borrowed, up: true}, {route: own}}
	assert.Equal(t, -1, dialler(unfit...).survivor())
	assert.Equal(t, 3, dialler(append(unfit, laneState{route: own, up: true})...).survivor())
}

func TestTheDiallerIsTheLastToEnd(t *testing.T) {
	listener, dialling := dialler(laneState{up: true}), dialler(laneState{up: true})
	listener.session.Dialled = false
	for _, m := range []*Manager{listener, dialling} {
		assert.False(t, m.MayEnd())
		m.closing.acknowledged = true
		assert.Equal(t, m == listener, m.MayEnd())
		assert.Equal(t, []journal.Command{journal.Drain{}}, m.host.(*host).commands)
	}
	for err, ends := range map[error]bool{errCut: false, connect.ErrNoListener: true, connect.ErrGone: true} {
		dialling.lanes[0] = down(err)
		assert.Equal(t, ends, dialling.MayEnd(), err)
	}
}

func TestADeadLinkDoesNotHoldUpAnAcknowledgedGoodbye(t *testing.T) {
	m := dialler(down(errCut), down(connect.ErrGone))
	assert.False(t, m.MayEnd(), "another worker may have said so, and the peer may lack frames")
	m.closing.acknowledged = true
	assert.True(t, m.MayEnd())
	for _, other := range []laneState{{up: true}, down(nil)} {
		m.lanes[0] = other
		assert.False(t, m.MayEnd(), "the peer may yet be reached")
	}
}

func TestAnExpiryCountsOnceAndOnlyForItsOwnStart(t *testing.T) {
	running := timer{cancel: func() bool { return false }, starts: 2}
	assert.False(t, expiry{timer: &running, start: 1}.take())
	stopped := running
	stopped.stop()
	assert.False(t, expiry{timer: &stopped, start: 2}.take())
	assert.True(t, expiry{timer: &running, start: 2}.take())
	assert.False(t, expiry{timer: &running, start: 2}.take())
}

func TestPatienceGrowsToALimitAndANewOutageStartsAfresh(t *testing.T) {
	cancelled := false
	r := redial{hung: 1, tries: 5, err: errCut, cancel: func() { cancelled = true }}
	assert.Equal(t, 2*time.Second, r.patience())
	r.hung = 100
	assert.Equal(t, 16*time.Second, r.patience())
	r.restart()
	assert.True(t, cancelled)
	assert.Equal(t, redial{attempt: 1}, r, "so the result of the old attempt no longer counts")
}
