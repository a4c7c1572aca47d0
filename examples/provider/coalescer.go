package provider

import (
	"slices"

	"github.com/tagwire/tagwire/hwio"
)

// Coalescer sends each run of adjoining pieces in a batch as one put.
type Coalescer struct{}

var _ hwio.ScatterProvider = Coalescer{}

// Name implements [hwio.Provider].
func (Coalescer) Name() string { return "coalescer" }

// Capabilities offers scatter puts on the lanes of [Transport].
func (Coalescer) Capabilities(conn hwio.Conn) hwio.Capabilities {
	if conn.Caps().Transport == transportName {
		return hwio.CanScatter
	}
	return 0
}

// ScatterPut implements [hwio.ScatterProvider].
func (Coalescer) ScatterPut(_ hwio.Conn, target hwio.Target, pieces []hwio.Piece) error {
	for len(pieces) > 0 {
		start, run := pieces[0].Offset, slices.Clip(pieces[0].Data) // so that append copies
		for pieces = pieces[1:]; len(pieces) > 0 && pieces[0].Offset == start+len(run); pieces = pieces[1:] {
			run = append(run, pieces[0].Data...)
		}
		target.Put(start, run)
	}
	return nil
}
