package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tagwire/tagwire/internal/perf"
)

const jobRole = "job"

// jobGrace is the time that a job may take beyond its duration.
const jobGrace = 2 * time.Minute

// library names who does a job.
type library string

const (
	libTagwire     library = "tagwire"
	libUCX         library = "ucx"
	libUCXSingle   library = "ucx-single"
	libMPI         library = "Open MPI"
	libConn        library = "net.Conn"
	libGRPC        library = "grpc"
	libGRPCStock   library = "stock grpc"
	libGRPCStreams library = "stock grpc on streams"
	libGRPCWire    library = "grpcwire"
	libGRPCStubs   library = "stubs on stock grpc"
	libActorwire   library = "actorwire"
	libRemote      library = "remote"
	libZMQ         library = "zmq4"
	libCacheLine   library = "cache line"
	libMemcpy      library = "memcpy"
)

// job is one measurement. Each runs in fresh processes, so none inherits
// another's heap, threads or connections. For a library that only has sockets,
// the transport "shm" means a Unix socket.
type job struct {
	Library library
	Spec    perf.Spec
	OneCore bool // confines both processes to the same core
	Crowd   int  // processes that compute meanwhile
}

// outcome is what a job's process prints.
type outcome struct {
	Result      perf.Result
	Failure     string
	Unsupported bool
}

func (b *bench) measure(ctx context.Context, j job) (perf.Result, error) {
	j.Spec.Duration = b.duration
	var err error
	if j.Spec, err = j.Spec.Resolve(); err != nil {
		return perf.Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, b.duration+jobGrace)
	defer cancel()
	if j.Library == libUCX || j.Library == libUCXSingle {
		return b.ucx.measure(ctx, j)
	}
	if j.Library == libMPI {
		return b.mpi.measure(ctx, j.Spec)
	}

	text, err := json.Marshal(j)
	if err != nil {
		return perf.Result{}, err
	}
	var process *perf.Process
	start := func() (err error) {
		process, err = perf.Start(ctx, jobRole, string(text))
		return err
	}
	if j.OneCore {
		err = onOneCore(start)
	} else {
		err = start()
	}
	if err != nil {
		return perf.Result{}, err
	}
	var o outcome
	err = errors.Join(json.Unmarshal([]byte(process.Line), &o), process.Close())
	switch {
	case o.Unsupported:
		err = fmt.Errorf("%w: %s", errors.ErrUnsupported, o.Failure)
	case o.Failure != "":
		err = errors.New(o.Failure)
	}
	return o.Result, err
}

// runJob is the process of a job.
func runJob(ctx context.Context, args []string) error {
	j, err := jobFrom(args)
	if err != nil {
		return err
	}
	var o outcome
	if o.Result, err = j.run(ctx, args[0]); err != nil {
		o = outcome{Failure: err.Error(), Unsupported: errors.Is(err, errors.ErrUnsupported)}
	}
	return json.NewEncoder(os.Stdout).Encode(o)
}

// run does j, whose text is encoded.
func (j job) run(ctx context.Context, encoded string) (_ perf.Result, err error) {
	test, err := perf.Find(j.Spec.Test)
	if err != nil {
		return perf.Result{}, err
	}
	crowd, err := perf.StartCrowd(ctx, j.Crowd, j.Spec)
	if err != nil {
		return perf.Result{}, err
	}
	defer func() { err = errors.Join(err, crowd.Close()) }()
	switch {
	case j.Library == libTagwire:
		return perf.RunLocal(ctx, j.Spec)
	case j.Library == libCacheLine:
		return measureCacheLine(ctx, j.Spec)
	case j.Library == libMemcpy:
		return measureMemcpy(j.Spec)
	case j.Library == libActorwire, j.Library == libRemote:
		return measureActors(ctx, j, encoded)
	case j.Library == libGRPCWire, j.Library == libGRPCStubs:
		return measureStubs(ctx, j, encoded)
	case test.Pairs > 0:
		return perf.Together(ctx, test.Pairs, peerPairRole, encoded)
	}
	return measurePeer(ctx, j, encoded)
}

func jobFrom(args []string) (j job, err error) {
	if len(args) == 0 {
		return j, errors.New("no job was given")
	}
	err = json.Unmarshal([]byte(args[0]), &j)
	return j, err
}

// twoPasses warms up with one pass, and times a second.
func twoPasses(spec perf.Spec, pass func(*perf.Meter) error) (perf.Result, error) {
	if err := pass(perf.NewMeter(spec.WarmUp())); err != nil {
		return perf.Result{}, err
	}
	if spec.Ready != nil {
		if err := spec.Ready(); err != nil {
			return perf.Result{}, err
		}
	}
	timed := perf.NewMeter(spec.Duration)
	err := pass(timed)
	return timed.Result(spec), err
}

// pingTogether measures as many callers as spec's window, or one.
func pingTogether(spec perf.Spec, newCaller func() *perf.Player) (perf.Result, error) {
	callers := make([]*perf.Player, max(spec.Window, 1))
	for i := range callers {
		callers[i] = newCaller()
	}
	return twoPasses(spec, func(m *perf.Meter) error {
		return m.Fork(len(callers), func(i int, m *perf.Meter) error { return callers[i].Ping(m) })
	})
}
