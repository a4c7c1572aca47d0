package proto

import (
	"fmt"
	"strings"
)

// Scheme is a way of moving one message.
type Scheme uint8

// The schemes. All but Eager are rendezvous: they start with an RTS, and move
// the payload only once it has been matched.
const (
	// Auto leaves the choice to the cost model.
	Auto Scheme = iota
	// Eager sends the payload with the tag, in one frame.
	Eager
	// Get has the receiver read the sender's buffer, and answer with an ATS.
	Get
	// Put sends from the user's buffer, and ends with an ATP.
	Put
	// Staged copies the payload into one staging buffer, and puts that.
	Staged
	// Pipeline puts a series of staged fragments.
	Pipeline
	// Fragments sends plain data frames, which the receiver counts.
	Fragments
)

var schemeNames = [...]string{
	Auto: "auto", Eager: "eager", Get: "get", Put: "put",
	Staged: "staged", Pipeline: "pipeline", Fragments: "fragments",
}

// String returns the name that [ParseScheme] accepts.
func (s Scheme) String() string {
	if int(s) >= len(schemeNames) {
		return fmt.Sprintf("scheme(%d)", uint8(s))
	}
	return schemeNames[s]
}

// ParseScheme returns the scheme of that name, in any case.
func ParseScheme(name string) (Scheme, error) {
	for s, known := range schemeNames {
		if strings.EqualFold(name, known) {
			return Scheme(s), nil
		}
	}
	return Auto, fmt.Errorf("unknown scheme %q: want one of %s", name, strings.Join(schemeNames[:], ", "))
}
