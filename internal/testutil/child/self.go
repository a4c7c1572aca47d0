package child

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tagwire/tagwire/internal/testutil/wait"
)

// Self is a child's own view of itself. It has as much of [testing.TB] as
// testify and package rig use. A failure ends the child, and fails its test.
type Self struct {
	testing.TB // nil: it only supplies the methods that a child never calls

	name     string
	heard    chan string
	cleanups []func() // the main goroutine's
	failed   atomic.Bool
}

func newSelf(name string) *Self {
	s := &Self{name: name, heard: make(chan string, maxUnheard)}
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			s.heard <- lines.Text()
		}
		os.Exit(1) // the parent has gone
	}()
	return s
}

// Say sends the parent one line.
func (*Self) Say(line string) { fmt.Println(line) }

// Hear waits for the parent's next line.
func (s *Self) Hear() string { return <-s.heard }

// Die kills this process, which gets no chance to close anything.
func (s *Self) Die() {
	p, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = p.Kill()
	}
	if err != nil {
		s.Fatalf("cannot die: %v", err)
	}
	time.Sleep(wait.Patience)
}

// Name implements [testing.TB].
func (s *Self) Name() string { return s.name }

// Helper implements [testing.TB].
func (*Self) Helper() {}

// Context implements [testing.TB].
func (*Self) Context() context.Context { return context.Background() }

// Cleanup has f run once the program has returned.
func (s *Self) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

// Logf writes what the parent shows if the test fails.
func (*Self) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Errorf implements [testing.TB].
func (s *Self) Errorf(format string, args ...any) {
	s.Logf(format, args...)
	s.failed.Store(true)
}

// Fatalf implements [testing.TB].
func (s *Self) Fatalf(format string, args ...any) {
	s.Logf(format, args...)
	s.FailNow()
}

// FailNow implements [testing.TB].
func (*Self) FailNow() { os.Exit(exitFailed) }

func (s *Self) exit() {
	for _, f := range slices.Backward(s.cleanups) {
		f()
	}
	if s.failed.Load() {
		s.FailNow()
	}
	os.Exit(0)
}
