package backoff

// Skipper backs off by counting chances, not time. It is for a short cut that is costly
// when it fails. The zero value skips nothing.
type Skipper struct {
	skip  int // chances still to be left out
	pause int // how many the latest failure was worth
	run   int // successes since then
}

// Skipping reports whether the next chance is to be left out.
func (s *Skipper) Skipping() bool { return s.skip > 0 }

// Skip reports whether this chance is to be left out, and counts it.
func (s *Skipper) Skip() bool {
	if s.skip == 0 {
		return false
	}
	s.skip--
	return true
}

// Failed leaves out twice as many chances as the last failure did, up to limit.
func (s *Skipper) Failed(limit int) {
	s.pause = min(2*s.pause+1, limit)
	s.skip, s.run = s.pause, 0
}

// Succeeded halves what a failure is worth, after each trusted successes in a row.
func (s *Skipper) Succeeded(trusted int) {
	if s.run++; s.run >= trusted {
		s.pause, s.run = s.pause/2, 0
	}
}
