//go:build !tagwire_portable

package shm

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

// pin ties the calling goroutine, until it ends, to the nth allowed processor.
// The kernel would otherwise gather the two peers on one.
func pin(n int) error {
	var allowed, chosen unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	for cpu := 0; n >= 0 && cpu < 64*len(allowed); cpu++ {
		if allowed.IsSet(cpu) {
			if n--; n < 0 {
				chosen.Set(cpu)
			}
		}
	}
	runtime.LockOSThread()
	return unix.SchedSetaffinity(0, &chosen)
}

// rival starts a child on a processor of its own.
func rival(b *testing.B) *child {
	c := spawn{}.start(b)
	if _, err := c.call(b, hwio.Header{Kind: doPin, A: 1}, nil); err != nil {
		b.Skip("needs two processors: ", err)
	}
	return c
}

// run is b.Run on the processor that the child does not have.
func run(b *testing.B, name string, f func(b *testing.B)) {
	b.Run(name, func(b *testing.B) {
		require.NoError(b, pin(0))
		f(b)
	})
}

// bounce trades n values with the peer through a bare cache line each way.
func (e *end) bounce(n uint64, serves bool) {
	mine, theirs := &e.loans.table[maxLoans-1], &e.borrowed[maxLoans-1]
	for i := mine.Load() + 1; n > 0; i, n = i+1, n-1 {
		if serves {
			mine.Store(i)
		}
		for theirs.Load() < i {
			continue
		}
		if !serves {
			mine.Store(i)
		}
	}
}

// roundTrip returns a function that sends frames and waits for one answer.
func (c *child) roundTrip(b *testing.B) func(frames []hwio.Frame) {
	buf, answered := make([]byte, maxPayloadBytes), false
	c.handler = func(_ hwio.Header, payload []byte) {
		copy(buf, payload)
		answered = true
	}
	b.Cleanup(func() { c.handler = nil })
	done := func() bool { return answered }
	return func(frames []hwio.Frame) {
		answered = false
		c.bell.Heat()
		if c.postAll(frames) != nil || c.until(done) != nil {
			b.Fatal("the child has gone: ", c.stop())
		}
	}
}

func BenchmarkPingPong(b *testing.B) {
	c := rival(b)
	run(b, "floor", func(b *testing.B) {
		c.send(b, hwio.Header{Kind: doBounce, A: uint64(b.N)}, nil)
		c.bounce(uint64(b.N), true)
		c.next(b)
		b.ReportMetric(float64(b.Elapsed())/float64(2*b.N), "ns/way")
	})
	for _, size := range []int{8, 64, 1 << 10, 8 << 10, 64 << 10} {
		run(b, fmt.Sprint(size), func(b *testing.B) {
			trip, frames := c.roundTrip(b), []hwio.Frame{{Payload: pattern(size, 0)}}
			for b.Loop() {
				trip(frames)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(2*b.N), "ns/way")
		})
	}
}

// stream sends b.N frames in batches, through a megabyte on each side.
func stream(b *testing.B, c *child, size, batch int) {
	trip := c.roundTrip(b)
	data, frames := pattern(1<<20, 0), make([]hwio.Frame, batch)
	b.ResetTimer()
	for sent := 0; sent < b.N; sent += batch {
		for i := range frames {
			offset := (sent + i) * size % (1 << 20)
			frames[i].Header.Kind, frames[i].Header.A = doCopy, uint64(offset)
			frames[i].Payload = data[offset:][:size]
		}
		if err := c.postAll(frames); err != nil {
			b.Fatal(err)
		}
	}
	trip(make([]hwio.Frame, 1))
}

func BenchmarkRate(b *testing.B) {
	c := rival(b)
	for _, batch := range []int{1, 4, 16, 64} {
		run(b, fmt.Sprint("batch=", batch), func(b *testing.B) { stream(b, c, 8, batch) })
	}
}

func BenchmarkRing(b *testing.B) {
	c := rival(b)
	for _, size := range []int{256, 1 << 10, 8 << 10, 32 << 10, 64 << 10} {
		run(b, fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(size))
			stream(b, c, size, 1)
		})
	}
}

func BenchmarkBorrow(b *testing.B) {
	const step = 512 << 10
	c := rival(b)
	for _, way := range []string{"readv", "mapped"} {
		for _, size := range []int{4 << 10, 16 << 10, 64 << 10, 1 << 20, 16 << 20, 128 << 20} {
			run(b, fmt.Sprint(way, "/", size), func(b *testing.B) {
				ticket, err := c.borrowFrom(b, size, way == "mapped")
				require.NoError(b, err)
				dst := pattern(size, 1)
				b.SetBytes(int64(size))
				for b.Loop() {
					borrowed, err := c.Borrow(ticket, size)
					for offset := 0; offset < size && err == nil; offset += step {
						err = borrowed.Read(dst[offset:min(offset+step, size)], offset)
					}
					if err != nil {
						b.Fatal(err)
					}
					borrowed.Close()
				}
			})
		}
	}
}

// BenchmarkLocal measures instructions alone: both ends are on one core.
func BenchmarkLocal(b *testing.B) {
	x, y := pair(b)
	y.handler = func(hwio.Header, []byte) {}
	b.Run("empty poll", func(b *testing.B) {
		for b.Loop() {
			_, _ = y.Poll(y)
		}
	})
	b.Run("post and poll", func(b *testing.B) {
		frames := []hwio.Frame{{Payload: pattern(8, 0)}}
		for b.Loop() {
			_, _ = x.Post(frames)
			_, _ = y.Poll(y)
		}
	})
	b.Run("loan", func(b *testing.B) {
		m := hostMemory(pattern(8, 0))
		for b.Loop() {
			loan, _ := x.Lend(m)
			borrowed, _ := y.Borrow(loan.Ticket(), 8)
			borrowed.Commit()
			borrowed.Close()
			loan.Recall()
		}
	})
}

func BenchmarkConnect(b *testing.B) {
	h := openHost(b)
	dialler, acceptor := linkPair(b)
	connect := func(link hwio.Link) {
		if c, err := h.Connect(b.Context(), link); assert.NoError(b, err) {
			assert.NoError(b, c.Close())
		}
	}
	for b.Loop() {
		var acceptance sync.WaitGroup
		acceptance.Go(func() { connect(acceptor) })
		connect(dialler)
		acceptance.Wait()
	}
}
