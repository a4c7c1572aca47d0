package units

import (
	"fmt"
	"math"
	"strconv"
)

var sizeUnits = map[string]int64{
	"": 1, "b": 1, "byte": 1, "bytes": 1,
	"k": 1 << 10, "ki": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mi": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gi": 1 << 30, "gib": 1 << 30, "gb": 1e9,
	"t": 1 << 40, "ti": 1 << 40, "tib": 1 << 40, "tb": 1e12,
}

// ParseSize reads a number of bytes. The units k, M, G, T and KiB to TiB are
// powers of 1,024; kB to TB are powers of 1,000.
func ParseSize(text string) (int, error) {
	if all := terms(text); len(all) == 1 {
		size := all[0]
		if scale := sizeUnits[size.unit]; scale > 1 || scale == 1 && size.number.IsInt() {
			n := size.times(scale)
			if !n.IsInt64() || n.Int64() > math.MaxInt {
				return 0, fmt.Errorf("size %q is too large: want at most %d bytes", text, math.MaxInt)
			}
			return int(n.Int64()), nil
		}
	}
	return 0, fmt.Errorf("%.64q is not a size: want bytes, such as 4096, 64k, 1MiB or 1 MB", text)
}

// FormatSize prints n bytes exactly, in the largest binary unit that divides it.
func FormatSize(n int) string {
	unit := "B"
	for _, larger := range [...]string{"KiB", "MiB", "GiB", "TiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, larger
	}
	return strconv.Itoa(n) + " " + unit
}
