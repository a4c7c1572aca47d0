package lane

// An early put sends its first bytes before the peer has asked for them, and then pauses. The
// peer's lane lets them land only in a receive target that was open before the first.

// resume is the message that lets an early put go on.
type resume struct{ stripe *stripe }

// ResumePut lets a put go on past its early bytes, under the host's turn.
func ResumePut(put TransferHandle) {
	g := &put.(*transfer).stripes[0]
	g.lane.ref.Tell(resume{g})
}

func (l *Lane) resume(g *stripe) {
	if !l.stripes.Has(&g.rest) { // it has ended
		return
	}
	g.early = false
	if l.trace("Send", g); !l.sending.Has(&g.queue) {
		l.sendFrames(g)
	}
}

// AdmitEarly lets early data land in l, which is open, unless some has been dropped.
func (t *RecvTargets) AdmitEarly(l *RecvTarget) (admitted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.early = t.missed != l.id.Transfer
	return l.early
}

// dropsEarly reports whether a frame of early data for that part is to be dropped.
func (t *RecvTargets) dropsEarly(id PartID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.open[id]; l != nil && l.early {
		return false
	}
	t.missed = id.Transfer
	return true
}
