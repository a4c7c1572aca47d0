package config

import (
	"slices"
	"strings"
)

// words are the spellings of one value, in lower case.
type words []string

var (
	onWords   = words{"on", "true", "yes", "y", "1", "enable", "enabled"}
	offWords  = words{"off", "false", "no", "n", "0", "disable", "disabled", "none", "never"}
	autoWords = words{"auto", "automatic", "default"}
)

func (w words) has(text string) bool {
	return slices.Contains(w, strings.ToLower(strings.TrimSpace(text)))
}

// IsAuto reports whether text is a word that asks for the default.
func IsAuto(text string) bool { return autoWords.has(text) }

// IsOff reports whether text is a word for off.
func IsOff(text string) bool { return offWords.has(text) }

// IsUnrestricted reports whether a list of transports or devices is only a word
// that leaves the choice to the library.
func IsUnrestricted(names []string) bool {
	return len(names) == 1 && (IsAuto(names[0]) || words{"all"}.has(names[0]))
}
