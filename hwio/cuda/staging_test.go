//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil"
	"github.com/tagwire/tagwire/proto"
)

var overTCP = testutil.Setup{Transport: "tcp"}

func TestEveryKindCrossesEveryTransport(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		needDriver(t)
		p := newPair(t, s)
		allocators := []allocator{plain, managed, plain, plain, pooled, mapped, inOwnContext, plain}
		for i := 1; i < len(allocators); i++ {
			src, dst := register(t, p.from, allocators[i-1](t, size)), register(t, p.to, allocators[i](t, size))
			for round, n := range []int{0, 1, 70_000, size - 5} {
				want, host := src.fill(uint64(10*i + round))[3:][:n], make([]byte, n)
				p.move(t, dst.buf[5:], src.buf[3:][:n])
				testutil.SameBytes(t, want, dst.read()[5:][:n])
				p.move(t, host, src.buf[3:][:n])
				testutil.SameBytes(t, want, host)
				p.move(t, dst.buf, host)
				testutil.SameBytes(t, want, dst.read()[:n])
			}
		}
	})
}

func TestAKernelOnTheDefaultStreamDelaysNoTransfer(t *testing.T) {
	testutil.Each(t, func(t *testing.T, s testutil.Setup) {
		needDriver(t)
		p := newPair(t, s)
		src, dst := register(t, p.from, plain(t, size)), register(t, p.to, plain(t, size))
		startKernel(t)
		want := src.fill(1)
		p.move(t, dst.buf, src.buf)
		testutil.SameBytes(t, want, dst.read())
	})
}

func TestFreeingBehindAKernelDelaysNoTransfer(t *testing.T) {
	for name, prepare := range map[string]func(t *testing.T) io.Closer{
		"a buffer": func(t *testing.T) io.Closer {
			b, err := Alloc(0, size)
			require.NoError(t, err)
			return b
		},
		"a worker's staging buffers": func(t *testing.T) io.Closer {
			w := overTCP.Worker(t)
			register(t, w, plain(t, size))
			return w
		},
	} {
		t.Run(name, func(t *testing.T) {
			needDriver(t)
			p := newPair(t, overTCP)
			src, dst := register(t, p.from, plain(t, size)), register(t, p.to, plain(t, size))
			memory, freed := prepare(t), make(chan error, 1)
			endKernel := startKernel(t)
			defer endKernel()
			go func() { freed <- memory.Close() }()
			awaitKernelWaiter(t)
			p.move(t, dst.buf, src.buf)
			endKernel()
			require.NoError(t, <-freed)
		})
	}
}

func TestStagingIsPinned(t *testing.T) {
	needStandIn(t)
	p := newPair(t, overTCP)
	// The pins go with the first context, so the second has to make them again.
	for _, name := range []string{"first context", "second context"} {
		t.Run(name, func(t *testing.T) {
			src, dst := register(t, p.from, inOwnContext(t, size)), register(t, p.to, plainOn(1)(t, size))
			pageable, pins, copies := counter("pageable"), counter("cuMemHostRegister_v2"), counter("cuMemcpyDtoHAsync_v2")
			register(t, p.from, src.buf[:100])
			p.move(t, dst.buf, src.buf)
			assert.Equal(t, size/proto.FragmentSize, copies())
			assert.Zero(t, pageable())
			assert.Zero(t, pins())
		})
	}
}

func TestAClosedWorkerLeavesNothingPinned(t *testing.T) {
	needStandIn(t)
	w := overTCP.Worker(t)
	register(t, w, plain(t, 1))
	require.Positive(t, program.Get("pinned"))
	require.NoError(t, w.Close())
	assert.Zero(t, program.Get("pinned"))
}

func TestStagingThatCannotBePinnedStillWorks(t *testing.T) {
	needStandIn(t)
	set(t, "fail:cuMemHostRegister_v2", invalidValue)
	p := newPair(t, overTCP)
	src, dst := register(t, p.from, plain(t, size)), register(t, p.to, plain(t, size))
	want := src.fill(1)
	p.move(t, dst.buf, src.buf)
	testutil.SameBytes(t, want, dst.read())
}
