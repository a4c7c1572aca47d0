package child

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil/wait"
)

const (
	// maxUnheard bounds the lines that wait to be heard. Past it, Say blocks.
	maxUnheard = 64
	// exitFailed is the status of a child that failed. A panic gives the same.
	exitFailed = 2
	exitRace   = 66
)

// Option changes how a child starts. Each needs a right that a test may lack, in
// which case the test is [Unavailable].
type Option func(*exec.Cmd)

// Process is a parent's hold on a child. Its methods may fail the test, so they
// belong to the test's goroutine.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	input  io.Writer
	heard  chan string // closed when the child has no more to say
	exited chan struct{}
	stderr bytes.Buffer // final once exited is closed
}

// Start runs the program in a new process, which is killed when the test ends.
func (program Program[A]) Start(t testing.TB, args A, opts ...Option) *Process {
	t.Helper()
	encoded, err := json.Marshal(args)
	require.NoError(t, err)
	cmd, err := command()
	require.NoError(t, err)
	p := &Process{t: t, cmd: cmd, heard: make(chan string, maxUnheard), exited: make(chan struct{})}
	cmd.Env = append(os.Environ(), programVariable+"="+program.name, argsVariable+"="+string(encoded),
		"GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr = &p.stderr
	for _, opt := range opts {
		opt(cmd)
	}
	p.input, err = cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	if err = cmd.Start(); err != nil && len(opts) > 0 {
		Unavailable(t, "the right to change user or to make namespaces", err)
	}
	require.NoError(t, err)
	go p.follow(output)
	t.Cleanup(p.end)
	return p
}

func (p *Process) follow(output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		p.heard <- lines.Text()
	}
	close(p.heard)
	_ = p.cmd.Wait() // its state is kept in cmd
	close(p.exited)
}

func (p *Process) end() {
	p.Kill()
	if status := p.cmd.ProcessState.ExitCode(); status == exitFailed || status == exitRace {
		p.t.Errorf("the child failed:\n%s", &p.stderr)
	} else if p.t.Failed() && p.stderr.Len() > 0 {
		p.t.Logf("the child wrote:\n%s", &p.stderr)
	}
}

// PID returns the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Say sends the child one line.
func (p *Process) Say(line string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.input, line)
	require.NoError(p.t, err)
}

// Hear waits for the child's next line.
func (p *Process) Hear() string {
	p.t.Helper()
	select {
	case line, ok := <-p.heard:
		require.True(p.t, ok, "the child has exited")
		return line
	case <-time.After(wait.Patience):
		require.FailNow(p.t, "the child says nothing")
		return ""
	}
}

// Expect fails the test unless the child's next line is that one.
func (p *Process) Expect(line string) {
	p.t.Helper()
	require.Equal(p.t, line, p.Hear())
}

// Kill ends the child without warning, and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	for range p.heard {      //nolint:revive // so that it is not stuck saying them
	}
	<-p.exited
}

// Exited returns a channel that is closed once the child has gone.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait fails the test unless the program returns, having passed. It returns what
// the child wrote to standard error.
func (p *Process) Wait() (stderr string) {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(wait.Patience):
		require.FailNow(p.t, "the child does not exit")
	}
	require.True(p.t, p.cmd.ProcessState.Success(), "the child ended with %v", p.cmd.ProcessState)
	return p.stderr.String()
}
