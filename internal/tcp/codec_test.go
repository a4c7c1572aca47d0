package tcp

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/property"
)

// pipe is a stream in memory. Each direction moves only what a test has allowed.
type pipe struct {
	data          []byte
	room, arrived int
	ended         bool
	reads, writes int
}

func (p *pipe) write(parts [][]byte) (int, error) {
	all := slices.Concat(parts...)
	n := min(len(all), p.room)
	p.data, p.room = append(p.data, all[:n]...), p.room-n
	p.writes++
	return n, nil
}

func (p *pipe) read(first, second []byte) (int, error) {
	if p.ended && len(p.data) == 0 {
		return 0, io.EOF
	}
	ready := p.data[:min(len(p.data), p.arrived)]
	n := copy(first, ready)
	n += copy(second, ready[n:])
	p.data, p.arrived = p.data[n:], p.arrived-n
	p.reads++
	return n, nil
}

const plenty = 1 << 30

// recorder is a sink that keeps every frame.
type recorder struct {
	frames    []hwio.Frame
	reserving bool
	stopping  bool
	place     []byte
	offered   []hwio.Header
	open      int // reservations
}

func (r *recorder) Deliver(h hwio.Header, payload []byte) bool {
	r.frames = append(r.frames, hwio.Frame{Header: h, Payload: append([]byte{}, payload...)})
	return !r.stopping
}

func (r *recorder) Reserve(h hwio.Header, size int) []byte {
	r.offered = append(r.offered, h)
	if !r.reserving {
		return nil
	}
	if r.place == nil {
		r.place = make([]byte, maxPayload)
	}
	r.open++
	return r.place[:size]
}

func (r *recorder) Release(h hwio.Header, size int, whole bool) {
	if r.open--; whole {
		r.Deliver(h, r.place[:size])
	}
}

func (*recorder) Complete(*hwio.Op, error) {}

// decodeAll polls to the end of src, which arrives step bytes at a time.
func decodeAll(t require.TestingT, d *decoder, src *pipe, sink *recorder, step int) error {
	src.ended = true
	for {
		src.arrived = step
		moved, err := d.poll(src, sink)
		require.Zero(t, sink.open, "reservations after poll")
		if err != nil {
			require.Nil(t, d.buf.memory, "buffer after the end")
			return err
		}
		require.True(t, moved, "poll is stuck")
	}
}

func encode(t testing.TB, frames ...hwio.Frame) []byte {
	dst := &pipe{room: plenty}
	taken, err := new(encoder).post(dst, frames)
	require.NoError(t, err)
	require.Equal(t, len(frames), taken)
	return dst.data
}

func numbered(n, size int) hwio.Frame {
	word := binary.BigEndian.AppendUint32([]byte{1, 2, 3}, uint32(n))
	return hwio.Frame{Header: hwio.Header{Kind: 0xff, A: uint64(n), B: ^uint64(0)}, Payload: bytes.Repeat(word, size/len(word)+1)[:size]}
}

func sameFrames(a, b []hwio.Frame) bool {
	return slices.EqualFunc(a, b, func(a, b hwio.Frame) bool { return a.Header == b.Header && bytes.Equal(a.Payload, b.Payload) })
}

func TestFrameLayout(t *testing.T) {
	header := hwio.Header{Kind: 1, Flags: 2, Code: 0x0403, Aux: 0x08070605, A: 0x100f0e0d0c0b0a09, B: 0x1817161514131211}
	assert.Equal(t,
		[]byte{2, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 'h', 'i', 1},
		encode(t, hwio.Frame{Header: header, Payload: []byte("hi")}))
}

func TestBatchTakesOneWriteAndOneRead(t *testing.T) {
	frames := slices.Repeat([]hwio.Frame{numbered(1, 8)}, 1000)
	frames[500] = numbered(2, 5000)
	p, sink := &pipe{room: plenty, arrived: plenty}, new(recorder)
	_, err := new(encoder).post(p, frames)
	require.NoError(t, err)
	var d decoder
	_, err = d.poll(p, sink)
	require.NoError(t, err)
	assert.True(t, sameFrames(frames, sink.frames))
	assert.Equal(t, 1, p.writes)
	assert.Equal(t, 1, p.reads)
	assert.Nil(t, d.buf.memory, "an idle decoder holds a buffer")
}

func TestPostRefusesOversizedPayload(t *testing.T) {
	taken, err := new(encoder).post(&pipe{room: plenty}, []hwio.Frame{{}, numbered(1, maxPayload+1)})
	assert.Equal(t, 1, taken)
	assert.ErrorIs(t, err, hwio.ErrTooLarge)
}

func TestAbandonAtEachByte(t *testing.T) {
	const size = directFrom
	abandoned, next := numbered(1, size), numbered(2, 3)
	for cut := range frameExtra + size {
		if cut > 2*prefixBytes && cut < size {
			continue
		}
		var e encoder
		p, sink := &pipe{room: cut}, &recorder{reserving: cut%2 == 0}
		taken, _ := e.post(p, []hwio.Frame{abandoned})
		require.Zero(t, taken)
		e.abandon()
		p.room = plenty
		taken, _ = e.post(p, []hwio.Frame{next})
		require.Equal(t, 1, taken)
		require.ErrorIs(t, decodeAll(t, new(decoder), p, sink, 5000), io.EOF)
		require.True(t, sameFrames([]hwio.Frame{next}, sink.frames), "cut at %d", cut)
		for _, h := range sink.offered {
			require.Equal(t, abandoned.Header, h, "cut at %d", cut)
		}
	}
}

// Whatever the cuts, exactly the frames that were taken arrive.
func TestCodecUnderPartialIO(t *testing.T) {
	amounts := rapid.OneOf(rapid.IntRange(0, 70), rapid.IntRange(0, 3*directFrom), rapid.IntRange(0, maxPayload), rapid.Just(maxPayload))
	property.Check(t, func(t *rapid.T) {
		var (
			e           encoder
			d           decoder
			p           pipe
			queue, sent []hwio.Frame
			serial      int
		)
		sink := &recorder{reserving: rapid.Bool().Draw(t, "reserving")}
		t.Repeat(map[string]func(*rapid.T){
			"post": func(t *rapid.T) {
				for _, size := range rapid.SliceOfN(amounts, 0, 3).Draw(t, "sizes") {
					serial++
					queue = append(queue, numbered(serial, size))
				}
				p.room = amounts.Draw(t, "room")
				taken, err := e.post(&p, queue)
				require.NoError(t, err)
				sent, queue = append(sent, queue[:taken]...), queue[taken:]
			},
			"abandon": func(*rapid.T) {
				e.abandon()
				queue = queue[min(1, len(queue)):]
			},
			"poll": func(t *rapid.T) {
				p.arrived, sink.stopping = amounts.Draw(t, "arrived"), rapid.Bool().Draw(t, "stopping")
				_, err := d.poll(&p, sink)
				require.NoError(t, err)
			},
		})
		require.ErrorIs(t, decodeAll(t, &d, &p, sink, plenty), io.EOF)
		require.True(t, sameFrames(sent, sink.frames), "%d frames sent, %d received", len(sent), len(sink.frames))
	})
}

// parse is a decoder too simple to be wrong.
func parse(data []byte) (frames []hwio.Frame, err error) {
	for len(data) >= prefixBytes {
		size := uint64(binary.LittleEndian.Uint32(data))
		switch end := prefixBytes + size; {
		case size > maxPayload:
			return frames, hwio.ErrProtocol
		case uint64(len(data)) <= end:
			return frames, io.EOF
		case data[end] > 1:
			return frames, hwio.ErrProtocol
		case data[end] == 1:
			frames = append(frames, hwio.Frame{Header: prefixHeader(data), Payload: data[prefixBytes:end]})
		}
		data = data[frameExtra+size:]
	}
	return frames, io.EOF
}

// FuzzDecoder reads head, filler zeros and tail, so that short inputs make large
// frames.
func FuzzDecoder(f *testing.F) {
	small := encode(f, numbered(1, 0), numbered(2, 9))
	f.Add(small, uint32(0), small[:40], uint16(0), false)
	f.Add(small, uint32(0), []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"), uint16(7), true)
	f.Add(binary.LittleEndian.AppendUint32(nil, maxPayload+1), uint32(100), small, uint16(99), true)
	for _, size := range []int{9, directFrom, maxPayload} {
		for verdict := range byte(3) {
			for _, reserving := range []bool{false, true} {
				f.Add(encode(f, numbered(3, size))[:prefixBytes], uint32(size), append([]byte{verdict}, small...), uint16(3000), reserving)
			}
		}
	}
	f.Fuzz(func(t *testing.T, head []byte, filler uint32, tail []byte, step uint16, reserving bool) {
		data := slices.Concat(head, make([]byte, filler%(2*maxPayload)), tail)
		want, wantErr := parse(data)
		sink := &recorder{reserving: reserving}
		require.ErrorIs(t, decodeAll(t, new(decoder), &pipe{data: data}, sink, int(step)+1+len(data)/1000), wantErr)
		require.True(t, sameFrames(want, sink.frames))
	})
}
