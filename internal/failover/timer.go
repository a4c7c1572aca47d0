package failover

import "time"

// timer is a time-out of the manager's that can be stopped even once it has fired.
type timer struct {
	cancel func() bool // nil unless running
	starts uint64
}

func (t *timer) running() bool { return t.cancel != nil }

func (t *timer) stop() {
	if t.running() {
		t.cancel()
		t.cancel = nil
	}
}

// after runs f under the endpoint's turn, in place of whatever t was to run.
func (m *Manager) after(t *timer, d time.Duration, f func()) {
	t.stop()
	t.starts++
	start := t.starts
	t.cancel = m.ref.After(d, Note(func() {
		if t.running() && t.starts == start {
			t.cancel = nil
			f()
		}
	}))
}
