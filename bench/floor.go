package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/tagwire/tagwire/internal/perf"
)

const floorRole = "floor"

// lines is what the two processes of the cache-line floor share: a word that
// each writes, far enough apart that no prefetch fetches the other.
type lines struct {
	ping atomic.Uint64
	_    [248]byte
	pong atomic.Uint64
}

// await spins until word is seq, and reports false if ctx ends first.
func await(ctx context.Context, word *atomic.Uint64, seq uint64) bool {
	for spins := 1; word.Load() != seq; spins++ {
		if spins%(1<<16) == 0 && ctx.Err() != nil {
			return false
		}
	}
	return true
}

// measureCacheLine times the least that one core can tell another.
func measureCacheLine(ctx context.Context, spec perf.Spec) (result perf.Result, err error) {
	file, err := os.CreateTemp("", "bench")
	if err != nil {
		return result, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	shared, err := mapLines(file)
	if err != nil {
		return result, err
	}
	server, err := perf.Start(ctx, floorRole, file.Name())
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()

	var seq uint64
	return twoPasses(spec, func(m *perf.Meter) error {
		first := seq
		for m.Next() {
			seq++
			shared.ping.Store(seq)
			m.Lap()
			if !await(ctx, &shared.pong, seq) {
				return ctx.Err()
			}
		}
		m.Stop(2*int64(seq-first), 0)
		return nil
	})
}

func serveFloor(ctx context.Context, args []string) error {
	file, err := os.OpenFile(args[0], os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	shared, err := mapLines(file)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	for seq := uint64(1); await(ctx, &shared.ping, seq); seq++ {
		shared.pong.Store(seq)
	}
	return nil
}

// measureMemcpy times one core copying between two buffers of its own.
func measureMemcpy(spec perf.Spec) (perf.Result, error) {
	from, to := perf.NewPayload(spec.Size), make([]byte, spec.Size)
	return twoPasses(spec, func(m *perf.Meter) error {
		var copies int64
		for ; m.Next(); copies++ {
			copy(to, from)
		}
		m.Stop(copies, copies*int64(spec.Size))
		return perf.CheckBody(to, 0)
	})
}
