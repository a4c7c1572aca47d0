package units

import (
	"fmt"
	"math/big"
	"time"
)

// ParseDuration reads a duration such as "10s", "1.5 min" or "1h30m". Only zero
// needs no unit.
func ParseDuration(text string) (time.Duration, error) {
	all := terms(text)
	if len(all) == 1 && all[0].unit == "" && all[0].number.Sign() == 0 {
		return 0, nil
	}
	valid := len(all) > 0
	total := new(big.Int)
	for _, t := range all {
		unit := durationUnit(t.unit)
		valid = valid && unit != 0
		total.Add(total, t.times(int64(unit)))
	}
	switch {
	case !valid:
		return 0, fmt.Errorf("%.64q is not a duration: want a number and a unit, such as 250 ms, 10s or 1.5 min", text)
	case !total.IsInt64():
		return 0, fmt.Errorf("duration %q is too long: want at most 292 years", text)
	}
	return time.Duration(total.Int64()), nil
}

// durationUnit returns 0 for an unknown name.
func durationUnit(name string) time.Duration {
	switch name {
	case "ns", "nsec", "nanosecond", "nanoseconds":
		return time.Nanosecond
	case "us", "µs", "μs", "usec", "microsecond", "microseconds": // the micro sign, and mu
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	}
	return 0
}
