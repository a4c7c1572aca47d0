package lane

// PostedAsync is NoteAsync for a packet that was given to Post. It sends the
// packet now, since a burst is timed from the end of the system call.
func (l *Lane) PostedAsync() {
	defer l.ref.Supervise()
	l.transmit()
	l.NoteAsync()
}
