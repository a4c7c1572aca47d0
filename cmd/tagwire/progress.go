package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

// showProgress keeps label and the time so far on the last line of w, if that is
// a terminal, until stop wipes it. It redraws only once a second, so as not to
// disturb the measurement.
func showProgress(w io.Writer, label string) (stop func()) {
	if !isTerminal(w) {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for line, start := label, time.Now(); ; {
			fmt.Fprint(w, "\r", line)
			select {
			case <-ticker.C:
				line = fmt.Sprintf("%s (%.0f s)", label, time.Since(start).Seconds())
			case <-done:
				fmt.Fprint(w, "\r", strings.Repeat(" ", len(line)), "\r")
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
