// Package logbuf collects text that a test's workers write while the test reads it.
package logbuf

import (
	"log/slog"
	"strings"
	"sync"
	"time"
)

// Book is an io.Writer for any goroutine. The zero Book is ready.
type Book struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Book) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Book) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Logger returns a logger that writes its records of that level and above to b.
func (b *Book) Logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: level}))
}

// Has returns a condition to wait for: that text has been written.
func (b *Book) Has(text string) func() bool {
	return func() bool { return strings.Contains(b.String(), text) }
}

// Slow returns a logger that discards its records, but takes 50 ms over each that has text. That
// holds a worker at the point where it logs so.
func Slow(text string) *slog.Logger { return slog.New(slog.NewTextHandler(slowWriter(text), nil)) }

type slowWriter string

func (w slowWriter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), string(w)) {
		time.Sleep(50 * time.Millisecond)
	}
	return len(p), nil
}
