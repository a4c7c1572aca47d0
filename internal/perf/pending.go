package perf

import "github.com/tagwire/tagwire"

// drivePending sends to the server's posted receives in reverse, the worst order
// for a matcher that searches a list.
func drivePending(s *session, m *Meter) error {
	buf := NewPayload(s.Size)
	var messages int64
	for last := false; !last; messages += int64(s.Window) {
		last = !m.Next()
		if err := s.await(); err != nil {
			return err
		}
		for i := s.Window - 1; i >= 0; i-- {
			Stamp(buf, uint64(messages)+uint64(i), last)
			if err := s.ep.Send(s.ctx, tagPending+uint64(i), buf); err != nil {
				return err
			}
		}
	}
	err := s.await()
	m.Stop(messages, messages*int64(s.Size))
	return err
}

func answerPending(s *session) error {
	memory := make([]byte, s.Window*s.Size)
	buf := func(i int) []byte { return memory[i*s.Size:][:s.Size] }
	futures := make([]tagwire.Future[tagwire.Info], s.Window)
	var seq uint64
	for last := false; !last; {
		for i := range futures {
			futures[i] = s.ep.RecvAsync(s.ctx, tagwire.Exact(tagPending+uint64(i)), buf(i))
		}
		if err := s.signal(); err != nil {
			return err
		}
		for i := range futures {
			var err error
			if last, err = (&slot{buf(i), futures[i : i+1]}).receive(seq); err != nil {
				return err
			}
			seq++
		}
	}
	if err := s.signal(); err != nil {
		return err
	}
	for i := range futures {
		if err := CheckBody(buf(i), 0); err != nil {
			return err
		}
	}
	return nil
}
