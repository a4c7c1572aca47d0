package memh

import "github.com/tagwire/tagwire/hwio"

// IsHost reports whether the CPU can address buf, as far as the table knows.
func (t *Table) IsHost(buf []byte) bool { return !wary.Load() || t.isHost(buf) }

// AllHost reports that IsHost is true of every buffer, as it is in most processes.
func (*Table) AllHost() bool { return !wary.Load() }

func (t *Table) isHost(buf []byte) bool {
	if !t.sawDevice.Load() && !Closed(buf) {
		return true
	}
	h := t.Hold(buf)
	h.Release()
	return h.Kind == hwio.Host
}
