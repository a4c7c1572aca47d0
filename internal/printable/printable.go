// Package printable keeps a peer's text harmless in terminals, logs and errors.
package printable

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxLen bounds a name or a reason, in bytes. A longer one is cut.
const MaxLen = 500

// Of returns text with a question mark for each unprintable character, cut to MaxLen.
func Of(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			r = '?'
		}
		if clean.Len()+utf8.RuneLen(r) > MaxLen {
			break
		}
		clean.WriteRune(r)
	}
	return clean.String()
}
