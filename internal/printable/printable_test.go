package printable

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOf(t *testing.T) {
	almostFull := strings.Repeat("x", MaxLen-1)
	for text, want := range map[string]string{
		"":                    "",
		"naïve 名前":            "naïve 名前",
		"a\nb\x1b[2J\x00":     "a?b?[2J?",
		"reversed \u202etext": "reversed ?text",
		"cut \xe5\x90":        "cut ??",
		almostFull + "yz":     almostFull + "y",
		almostFull + "éz":     almostFull, // never half a character
	} {
		require.Equal(t, want, Of(text))
	}
}
