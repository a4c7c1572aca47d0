package perf

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestQuantilesMatchSorting(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		samples := rapid.SliceOfN(rapid.Int64Range(0, 1<<rangeBits-1), 1, 200).Draw(t, "samples")
		var h histogram
		for _, ns := range samples {
			h.add(time.Duration(ns))
		}
		slices.Sort(samples)
		for _, q := range []float64{0.5, 0.99, 0.999} {
			want := float64(samples[int(math.Ceil(q*float64(len(samples))))-1])
			require.InDelta(t, want, h.quantile(q), want*0.004)
		}
	})
}

// mirror returns each message after a round trip of fixed length.
type mirror struct {
	trip    time.Duration
	spoil   func([]byte)
	message []byte
}

func (m *mirror) Send(p []byte) error {
	m.message = bytes.Clone(p)
	return nil
}

func (m *mirror) Recv([]byte) ([]byte, error) {
	time.Sleep(m.trip)
	if m.spoil != nil {
		m.spoil(m.message)
	}
	return m.message, nil
}

func TestFiguresOnAFakeClock(t *testing.T) {
	const trip, size = 2 * time.Millisecond, 100
	ping := func(_ int, m *Meter) error { return NewPlayer(&mirror{trip: trip}, size).Ping(m) }
	for name, c := range map[string]struct {
		pass func(*Meter) error
		rate float64
	}{
		"ping": {func(m *Meter) error { return ping(0, m) }, 1000},
		"fork": {func(m *Meter) error { return m.Fork(3, ping) }, 3000},
		"wake": {NewPlayer(&mirror{trip: trip}, size).Wake, 2 / 0.052},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := NewMeter(time.Second)
			require.NoError(t, c.pass(m))
			r := m.Result(Spec{})
			assert.InEpsilon(t, 1e6, r.P50, 0.004, name)
			assert.InEpsilon(t, 1e6, r.P999, 0.004, name)
			assert.InEpsilon(t, c.rate, r.Rate, 0.004, name)
			assert.InEpsilon(t, c.rate*size, r.Bandwidth, 0.004, name)
		})
	}
}

func TestPingNoticesCorruption(t *testing.T) {
	for _, at := range []int{1, 50, 99} {
		pipe := &mirror{spoil: func(p []byte) { p[at]++ }}
		assert.ErrorIs(t, NewPlayer(pipe, 100).Ping(NewMeter(time.Millisecond)), ErrCorrupt, "byte %d", at)
	}
}

func TestFormats(t *testing.T) {
	assert.Equal(t, "0.153 µs", FormatTime(153))
	assert.Equal(t, "12.5 ms", FormatTime(12.5e6))
	assert.Equal(t, "8.20 M/s", FormatRate(8.2e6))
	assert.Equal(t, "1.50 GiB/s", FormatBandwidth(3<<29))
	assert.Equal(t, "0", Digits(1e-6))
}
