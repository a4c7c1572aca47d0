package perf

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"time"
)

const (
	// childFlag, with a role after it, is the first argument of a child.
	childFlag = "--perf-child="
	// exitTimeout is how long a child gets to finish once it is told to.
	exitTimeout = 3 * time.Second
)

// Process is this program, started again in a role. It ends when its standard
// input does, so it cannot outlive its parent.
type Process struct {
	// Line is the first line that it printed.
	Line string

	cmd    *exec.Cmd
	leash  io.WriteCloser
	output *bufio.Reader // what follows Line
}

// cued is closed in a child by the first byte of its standard input.
var cued = make(chan struct{})

// Start starts a process in a role that it takes up with [RunIfChild], and waits
// for it to print a line. If ctx ends, the process is killed.
func Start(ctx context.Context, role string, args ...string) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, append([]string{childFlag + role}, args...)...)
	cmd.Stderr = os.Stderr
	leash, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, leash.Close())
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, leash: leash, output: bufio.NewReader(stdout)}
	line, err := p.output.ReadString('\n')
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the %s process ended without a word", role), p.Close())
	}
	p.Line = strings.TrimSpace(line)
	return p, nil
}

// Close ends the process, and waits for it.
func (p *Process) Close() error {
	_ = p.leash.Close() // Wait reports what matters
	kill := time.AfterFunc(2*exitTimeout, func() { _ = p.cmd.Process.Kill() })
	defer kill.Stop()
	if err := p.cmd.Wait(); err != nil {
		return fmt.Errorf("process %d: %w", p.cmd.Process.Pid, err)
	}
	return nil
}

// startAll starts n like processes, or none.
func startAll(ctx context.Context, n int, role string, args ...string) ([]*Process, error) {
	var processes []*Process
	for range n {
		p, err := Start(ctx, role, args...)
		if err != nil {
			return nil, errors.Join(err, closeAll(processes))
		}
		processes = append(processes, p)
	}
	return processes, nil
}

func closeAll(processes []*Process) (err error) {
	for _, p := range processes {
		_ = p.leash.Close() // so that they end together
	}
	for _, p := range processes {
		err = errors.Join(err, p.Close())
	}
	return err
}

// collect reads a Result from each process. It returns as soon as any ends without
// one, since the rest may be waiting for that one. The caller closes them.
func collect(processes []*Process, role string) ([]Result, error) {
	results := make([]Result, len(processes))
	read := make(chan error, len(processes))
	for i, p := range processes {
		go func() { read <- json.NewDecoder(p.output).Decode(&results[i]) }()
	}
	for range processes {
		if err := <-read; err != nil {
			return nil, fmt.Errorf("no result from a %s process: %w", role, err)
		}
	}
	return results, nil
}

// cue lets the process's awaitCue return.
func (p *Process) cue() error {
	_, err := io.WriteString(p.leash, "\n")
	return err
}

func awaitCue(ctx context.Context) error {
	select {
	case <-cued:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// RunIfChild returns at once unless [Start] started this process in that role.
// If so, it calls run and exits. The context ends when the parent closes the
// process, or dies. It may be called from an init function.
func RunIfChild(role string, run func(ctx context.Context, args []string) error) {
	if len(os.Args) < 2 || os.Args[1] != childFlag+role {
		return
	}
	signal.Ignore(os.Interrupt) // a terminal interrupts the parent too, which decides
	ctx, cancel := context.WithCancel(context.Background())
	// Not on the calling goroutine: during init that is locked to its thread,
	// which makes every wake-up slow.
	done := make(chan error, 2)
	go func() { done <- run(ctx, os.Args[2:]) }()
	go func() {
		if n, _ := os.Stdin.Read(make([]byte, 1)); n > 0 {
			close(cued)
		}
		_, _ = io.Copy(io.Discard, os.Stdin) // any end means the same
		cancel()
		time.Sleep(exitTimeout)
		done <- fmt.Errorf("still running %v after being told to end", exitTimeout)
	}()
	// One that stops because it was told to has not failed, and must not hide one that has.
	if err := <-done; err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		fmt.Fprintf(os.Stderr, "%s process: %v\n", role, err)
		os.Exit(1)
	}
	os.Exit(0)
}
