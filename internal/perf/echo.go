package perf

import "golang.org/x/sync/errgroup"

func driveEcho(s *session, m *Meter) error {
	return m.Fork(len(s.peers), func(i int, m *Meter) error {
		return s.abortOn(NewPlayer(s.pipe(s.peers[i], tagData), s.Size).Ping(m))
	})
}

func answerEcho(s *session) error {
	var g errgroup.Group
	for _, peer := range s.peers {
		g.Go(func() error { return s.abortOn(NewPlayer(s.pipe(peer, tagData), s.Size).Pong()) })
	}
	return g.Wait()
}
