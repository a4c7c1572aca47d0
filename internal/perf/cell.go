package perf

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Cell is one way to send and receive a stream of messages: a set of departures
// from the base. The zero Cell is the base, in which one goroutine calls Send, and
// a receiver that starts first calls an endpoint's Recv for an exact tag, both
// with the background context.
type Cell uint32

const (
	bySendAsync Cell = 1 << iota
	threeSenders
	sixteenSenders
	byRecvAsync
	byRecvMessage
	byMessages
	byInbox
	byHandler
	onWorker
	matchMasked
	matchAny
	withCancel
	withDeadline
	paceBehind
	paceBursts
	pacePosted
)

// departure is a level of a factor other than the base's.
type departure struct {
	name string
	bit  Cell
}

// factors lists the departures. A cell has at most one of each factor.
var factors = [][]departure{
	{{"sendasync", bySendAsync}},
	{{"3senders", threeSenders}, {"16senders", sixteenSenders}},
	{{"recvasync", byRecvAsync}, {"recvmessage", byRecvMessage}, {"messages", byMessages}, {"inbox", byInbox}, {"handler", byHandler}},
	{{"worker", onWorker}},
	{{"masked", matchMasked}, {"any", matchAny}},
	{{"cancellable", withCancel}, {"deadline", withDeadline}},
	{{"behind", paceBehind}, {"bursts", paceBursts}, {"posted", pacePosted}},
}

const baseName = "base"

func (c Cell) has(anyOf Cell) bool { return c&anyOf != 0 }

// UsesHandler reports whether the messages are active ones.
func (c Cell) UsesHandler() bool { return c.has(byHandler) }

// possible returns the nearest cell that a program could be written for.
func (c Cell) possible() Cell {
	switch {
	case c.has(byHandler): // it matches no tag, and the library sets its pace
		return c &^ (onWorker | matchMasked | matchAny | paceBehind | paceBursts | pacePosted)
	case c.has(pacePosted) && !c.has(byInbox): // a blocking receive cannot be left posted
		return c&^(byRecvMessage|byMessages) | byRecvAsync
	}
	return c
}

// String joins the names of the departures, as in "16senders+inbox".
func (c Cell) String() string {
	if c == 0 {
		return baseName
	}
	var names []string
	for _, d := range slices.Concat(factors...) {
		if c.has(d.bit) {
			names = append(names, d.name)
		}
	}
	return strings.Join(names, "+")
}

// MarshalText returns the cell's name.
func (c Cell) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads a cell's name, whose parts may come in any order and letter case.
func (c *Cell) UnmarshalText(text []byte) error {
	*c = 0
	names := strings.ToLower(strings.TrimSpace(string(text)))
	if names == baseName {
		return nil
	}
	for name := range strings.SplitSeq(names, "+") {
		bit, factor := findDeparture(strings.TrimSpace(name))
		switch {
		case bit == 0:
			return fmt.Errorf("unknown part of a cell %.40q: want %s, or some of %s", name, baseName, ^Cell(0))
		case c.has(factor):
			return fmt.Errorf("a cell cannot have both %s and %s", *c&factor, bit)
		}
		*c |= bit
	}
	*c = c.possible()
	return nil
}

// findDeparture returns the departure of that name, or 0, and all of its factor's.
func findDeparture(name string) (bit, factor Cell) {
	for _, departures := range factors {
		factor = 0
		for _, d := range departures {
			factor |= d.bit
			if d.name == name {
				bit = d.bit
			}
		}
		if bit != 0 {
			break
		}
	}
	return bit, factor
}

// Cells returns the base, each single departure from it, and then up to sample
// of the other cells, drawn at random.
func Cells(sample int, random *rand.Rand) []Cell {
	cells := []Cell{0}
	for _, d := range slices.Concat(factors...) {
		cells = append(cells, d.bit.possible())
	}
	rest := slices.DeleteFunc(allCells(), func(c Cell) bool { return slices.Contains(cells, c) })
	random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	return append(cells, rest[:min(sample, len(rest))]...)
}

func allCells() []Cell {
	cells := []Cell{0}
	for _, departures := range factors {
		without := cells
		for _, d := range departures {
			for _, c := range without {
				cells = append(cells, c|d.bit)
			}
		}
	}
	return slices.DeleteFunc(cells, func(c Cell) bool { return c != c.possible() })
}
