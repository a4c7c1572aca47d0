package lane

// FinalCounters returns the counters of a lane whose end the host has heard of.
func (l *Lane) FinalCounters() Counters { return l.counters }
