package units

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int{
		"0": 0, "4096": 4096, "010": 10, "1_000": 1000, "8 bytes": 8, "64k": 64 << 10, "64K": 64 << 10,
		"1MiB": 1 << 20, " 1 mib ": 1 << 20, "1 MB": 1e6, "1.5G": 3 << 29, ".5k": 512, "5 GiB": 5 << 30,
	} {
		got, err := ParseSize(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "k", "-1", "1.5", "1,000", "1 2", "1k 1k", "3 furlongs", "0x10", "9999999999 TiB"} {
		_, err := ParseSize(text)
		assert.ErrorContains(t, err, strconv.Quote(text))
		assert.ErrorContains(t, err, "want")
	}
}

func TestFormatSize(t *testing.T) {
	for n, want := range map[int]string{0: "0 B", 8: "8 B", 1025: "1025 B", 1536 << 10: "1536 KiB", 4 << 30: "4 GiB"} {
		assert.Equal(t, want, FormatSize(n))
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "10s": 10 * time.Second, "1.5 min": 90 * time.Second, "250 MS": 250 * time.Millisecond,
		"1h30m": 90 * time.Minute, "1 hour 5 Seconds": time.Hour + 5*time.Second, "3µs": 3 * time.Microsecond,
	} {
		got, err := ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "10", "s", "-1s", "1m 30", "soon", "999999 days"} {
		_, err := ParseDuration(text)
		assert.ErrorContains(t, err, strconv.Quote(text))
		assert.ErrorContains(t, err, "want")
	}
}

func FuzzParsedValuesPrintAndParseAgain(f *testing.F) {
	for _, seed := range []string{"64k", "1.5 MB", "1h30m", "250 ms", "1.", "٣"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseSize(text); err == nil {
			again, err := ParseSize(FormatSize(n))
			require.NoError(t, err)
			require.Equal(t, n, again)
		}
		if d, err := ParseDuration(text); err == nil {
			again, err := ParseDuration(d.String())
			require.NoError(t, err)
			require.Equal(t, d, again)
		}
	})
}
