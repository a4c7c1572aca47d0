package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxLine is the length, in bytes, at which a line of output is broken.
	maxLine = 64 << 10
	// After a rank's end, its output is waited for this long in all, and this many bytes
	// are read, which is more than a pipe holds. Only a process that has left the rank's
	// process group can still be holding it open.
	lastWait  = time.Second
	lastBytes = 2 << 20
)

// rankProcess is one rank. The fields after cmd are set when it has ended.
type rankProcess struct {
	rank int
	cmd  *exec.Cmd

	cause   error
	status  exitStatus
	killed  bool // by a signal
	failed  bool // before it was told to end
	endedAt time.Time
}

// startRank starts a rank, which is sent on j.ended when it has ended.
func (j *job) startRank(rank int, env []string) (*rankProcess, error) {
	cmd := exec.Command(j.command[0], j.command[1:]...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{fmt.Sprint("RANK=", rank), fmt.Sprint("LOCAL_RANK=", rank)})
	cmd.SysProcAttr = rankAttributes()
	// A process outside the terminal's foreground group is stopped if it reads from it.
	if info, err := os.Stdin.Stat(); rank == 0 && err == nil && info.Mode()&fs.ModeCharDevice == 0 {
		cmd.Stdin = os.Stdin
	}
	stdout, err := j.markedPipe(rank, j.stdout)
	if err != nil {
		return nil, err
	}
	defer stdout.input.Close()
	stderr, err := j.markedPipe(rank, j.stderr)
	if err != nil {
		return nil, err
	}
	defer stderr.input.Close()
	cmd.Stdout, cmd.Stderr = stdout.input, stderr.input
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	p := &rankProcess{rank: rank, cmd: cmd}
	release := guardTree(cmd.Process)
	go func() {
		p.wait()
		signalTree(cmd.Process, syscall.SIGKILL) // whatever it left running
		release()
		stdout.end()
		stderr.end()
		stdout.copying.Wait()
		stderr.copying.Wait()
		if p.failed = p.status != 0 && !j.told.Load(); p.failed {
			j.say("rank %d failed: %v", rank, p.cause)
		}
		j.ended <- p
	}()
	return p, nil
}

func (p *rankProcess) wait() {
	p.cause, p.endedAt = p.cmd.Wait(), time.Now()
	p.status = exitStatus(p.cmd.ProcessState.ExitCode())
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		p.status, p.killed = exitStatus(128+int(status.Signal())), true
	}
}

// pipe carries one of a rank's outputs.
type pipe struct {
	input, output *os.File
	ended         atomic.Bool // the rank has
	copying       sync.WaitGroup

	// The reader has used these since then.
	waited time.Duration
	read   int
}

// markedPipe returns a pipe whose lines go to w whole, each after the rank's number.
func (j *job) markedPipe(rank int, w io.Writer) (p *pipe, err error) {
	p = new(pipe)
	if p.output, p.input, err = os.Pipe(); err != nil {
		return nil, err
	}
	p.copying.Go(func() {
		defer p.output.Close()
		lines := bufio.NewReaderSize(p, maxLine)
		for {
			line, err := lines.ReadSlice('\n')
			if len(line) > 0 {
				j.output.Lock()
				_, broken := fmt.Fprintf(w, "[%d] %s\n", rank, bytes.TrimSuffix(line, []byte("\n")))
				j.output.Unlock()
				if broken != nil {
					// A reader that has gone, as head does, wants no more.
					if !errors.Is(broken, syscall.EPIPE) && !j.lost.Swap(true) {
						j.say("output was lost: %v", broken)
					}
					return // and the rank's own writes fail
				}
			}
			if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return
			}
		}
	})
	return p, nil
}

func (p *pipe) Read(b []byte) (int, error) {
	if !p.ended.Load() {
		return p.output.Read(b)
	}
	if p.read > lastBytes {
		return 0, io.EOF
	}
	start := time.Now()
	p.limitWait(lastWait - p.waited)
	n, err := p.output.Read(b)
	p.waited, p.read = p.waited+time.Since(start), p.read+n
	return n, err
}

// limitWait does nothing where pipes have no deadlines, or this one has been read out.
func (p *pipe) limitWait(d time.Duration) { _ = p.output.SetReadDeadline(time.Now().Add(d)) }

// end says that the rank has ended.
func (p *pipe) end() {
	p.ended.Store(true)
	p.limitWait(lastWait)
}
