//go:build !tagwire_portable

package shm

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/hwio"
)

// roundTrip returns a function that sends frames and waits for one answer.
func (c *child) roundTrip(b *testing.B) func(frames []hwio.Frame) {
	buf, answered := make([]byte, maxPayloadBytes), false
	c.handler = func(_ hwio.Header, payload []byte) {
		copy(buf, payload)
		answered = true
	}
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
	trip := spawn{}.start(b).roundTrip(b)
	for _, size := range []int{8, 64, 1 << 10, 8 << 10, 64 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			frames := []hwio.Frame{{Payload: pattern(size, 0)}}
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
	c := spawn{}.start(b)
	for _, batch := range []int{1, 4, 16, 64} {
		b.Run(fmt.Sprint("batch=", batch), func(b *testing.B) { stream(b, c, 8, batch) })
	}
}

func BenchmarkRing(b *testing.B) {
	c := spawn{}.start(b)
	for _, size := range []int{256, 1 << 10, 8 << 10, 32 << 10, 64 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(size))
			stream(b, c, size, 1)
		})
	}
}

func BenchmarkBorrow(b *testing.B) {
	const step = 512 << 10
	c := spawn{}.start(b)
	for _, way := range []string{"readv", "mapped"} {
		for _, size := range []int{4 << 10, 16 << 10, 64 << 10, 1 << 20, 16 << 20, 128 << 20} {
			b.Run(fmt.Sprint(way, "/", size), func(b *testing.B) {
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
