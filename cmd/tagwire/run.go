package main

import (
	"cmp"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tagwire/tagwire/group"
	"github.com/tagwire/tagwire/internal/perf"
)

const runHelp = `Usage:
  tagwire run -n N [options] PROGRAM [ARGUMENT...]

Starts N ranks of PROGRAM on this host, for group.Join. Each gets RANK, WORLD_SIZE,
LOCAL_RANK, LOCAL_WORLD_SIZE, MASTER_ADDR, MASTER_PORT and GROUP_JOB. Lines of output are
marked with their rank, signals are passed on, and rank 0 gets the standard input,
unless that is a terminal.

When a rank fails the others are ended, and the exit status is that rank's: 128 plus
the number of the signal, if one killed it.
`

const (
	// settleTime is how long the other ranks get to end by themselves after a failure,
	// which lets them say what they saw.
	settleTime = 200 * time.Millisecond
	// defaultGrace is how long a rank that is told to end gets before it is killed.
	defaultGrace = 5 * time.Second
)

// runOptions is the command line of "tagwire run".
type runOptions struct {
	ranks     int
	keepGoing bool
	grace     time.Duration
	command   []string
}

// exitStatus is a failure that has been reported, and that the command exits with.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func parseRun(args []string, stdout io.Writer) (runOptions, error) {
	o := runOptions{grace: defaultGrace}
	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	flags.Func("n", "start `N` ranks, or with auto, one for each core", func(text string) error {
		err := count(&o.ranks, group.MaxSize)(text)
		if o.ranks == 0 {
			o.ranks = runtime.GOMAXPROCS(0)
		}
		return err
	})
	flags.Var(flags.Lookup("n").Value, "np", "the same as -n `N`")
	flags.BoolVar(&o.keepGoing, "keep-going", false, "let the rest go on after a failure; a rank that a signal killed then counts only if none succeeds")
	flags.Func("grace", fmt.Sprintf("`TIME` from telling a rank to end until killing it (default %v)", defaultGrace), duration(&o.grace))
	if err := parseOptions(flags, args, runHelp, stdout); err != nil {
		return o, err
	}
	switch o.command = flags.Args(); {
	case len(o.command) == 0:
		return o, usagef("no program was given: want tagwire run -n N PROGRAM")
	case o.ranks == 0:
		return o, usagef("-n must say how many ranks to start, before the program's name")
	}
	return o, nil
}

// job is the ranks of one run.
type job struct {
	runOptions
	mark           string // a variable of the ranks' environment, which no other job has
	stdout, stderr io.Writer
	output         sync.Mutex  // held for each write to either
	lost           atomic.Bool // some output could not be written
	told           atomic.Bool // to end, after a failure

	running map[int]*rankProcess
	ended   chan *rankProcess // has room for all
}

// runJob takes its signals itself, since they are the ranks' to act on.
func runJob(args []string, stdout, stderr io.Writer) error {
	o, err := parseRun(args, stdout)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, len(forwarded))
	for _, sig := range forwarded {
		if sig != syscall.SIGHUP || !signal.Ignored(sig) { // the ranks then ignore it too, as nohup means
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)

	// The ranks are killed if the thread that started them ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	j := &job{runOptions: o, stdout: stdout, stderr: stderr, running: map[int]*rankProcess{}, ended: make(chan *rankProcess, o.ranks)}
	j.mark = "GROUP_JOB=" + rand.Text()
	defer killMarked(j.mark)
	if err := j.start(); err != nil {
		j.told.Store(true)
		for j.signalAll(syscall.SIGKILL); len(j.running) > 0; {
			delete(j.running, (<-j.ended).rank)
		}
		return err
	}
	if status := j.supervise(signals); status != 0 {
		return status
	}
	if j.lost.Load() {
		return exitStatus(exitFailed)
	}
	return nil
}

func (j *job) start() error {
	port, err := perf.FreePort()
	if err != nil {
		return err
	}
	size := strconv.Itoa(j.ranks)
	shared := []string{"WORLD_SIZE=" + size, "LOCAL_WORLD_SIZE=" + size, "MASTER_ADDR=127.0.0.1", "MASTER_PORT=" + port,
		j.mark, "TORCHELASTIC_USE_AGENT_STORE="}
	for rank := range j.ranks {
		p, err := j.startRank(rank, shared)
		if err != nil {
			return err
		}
		j.running[rank] = p
	}
	return nil
}

// supervise waits for the ranks to end, and returns the job's status. It writes nothing,
// so that signals still work when nobody reads the output.
func (j *job) supervise(signals <-chan os.Signal) exitStatus {
	var (
		terminate, kill, abandon <-chan time.Time
		endedBy                  syscall.Signal
		failures                 []*rankProcess // before the ranks were told to end
		succeeded                bool
	)
	for len(j.running) > 0 {
		select {
		case sig := <-signals:
			j.signalAll(sig)
			if sig != os.Interrupt && sig != syscall.SIGTERM || abandon != nil {
				continue
			}
			endedBy, _ = sig.(syscall.Signal)
			if abandon = time.After(j.grace + 2*lastWait); kill == nil {
				j.keepGoing, kill = false, time.After(j.grace)
			}
		case <-abandon:
			return cmp.Or(firstFailure(failures, false), exitStatus(128+int(endedBy)))
		case <-terminate:
			j.told.Store(true)
			j.signalAll(syscall.SIGTERM)
			kill = time.After(j.grace)
		case <-kill:
			j.signalAll(syscall.SIGKILL)
		case p := <-j.ended:
			delete(j.running, p.rank)
			if succeeded = succeeded || p.status == 0; !p.failed {
				continue
			}
			failures = append(failures, p)
			if !j.keepGoing && terminate == nil && kill == nil {
				terminate = time.After(settleTime)
			}
		}
	}
	return firstFailure(failures, j.keepGoing && succeeded)
}

// firstFailure returns the status of the rank that failed first. Ranks hear of a death
// before the kernel has finished with it, and may exit first. So among those that ended
// together, one that was killed comes first.
func firstFailure(failures []*rankProcess, survived bool) (status exitStatus) {
	var first time.Time
	for _, p := range failures {
		switch {
		case p.killed && survived:
		case status == 0 && !p.killed:
			status, first = p.status, p.endedAt
		case p.killed && (status == 0 || p.endedAt.Sub(first) < settleTime):
			return p.status
		}
	}
	return status
}

func (j *job) signalAll(sig os.Signal) {
	for _, p := range j.running {
		signalTree(p.cmd.Process, sig)
	}
}

func (j *job) say(format string, args ...any) {
	j.output.Lock()
	defer j.output.Unlock()
	fmt.Fprintf(j.stderr, "tagwire run: "+format+"\n", args...)
}
