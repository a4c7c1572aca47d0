// Channels shows one receive loop over several Inboxes.
//
// Three sensors each send numbered readings and a few remarks. The collector has
// an Inbox for each kind of message, whichever peer it is from, and needs no size
// in advance.
package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/examples/internal/peers"
)

const (
	sensors     = 3
	readings    = 10_000 // from each sensor
	remarkEvery = 5_000
)

// A tag has the kind of message in its top byte, and a serial number below.
const (
	kindMask    = 0xff << 56
	kindReading = 1 << 56
	kindRemark  = 2 << 56
)

func main() { peers.Main(collect, sense) }

func collect(ctx context.Context, start peers.Start) error {
	w, err := tagwire.NewWorker()
	if err != nil {
		return err
	}
	defer w.Close()
	ln, err := w.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	for i := range sensors {
		start(ln.Addr().String(), "sensor "+strconv.Itoa(i))
	}
	for range sensors {
		if _, err := ln.Accept(ctx); err != nil {
			return err
		}
	}

	// With ReportEnds, each Inbox also says when a peer has sent its last message.
	data := w.Inbox(ctx, tagwire.Match{Tag: kindReading, Mask: kindMask}, tagwire.ReportEnds())
	defer data.Close()
	remarks := w.Inbox(ctx, tagwire.Match{Tag: kindRemark, Mask: kindMask}, tagwire.ReportEnds())
	defer remarks.Close()

	next := map[*tagwire.Endpoint]uint64{} // the serial number that each sensor owes
	total := 0
	for ends := 0; ends < 2*sensors; {
		var m tagwire.Message
		var open bool
		select {
		case m, open = <-data.C:
		case m, open = <-remarks.C:
		}
		switch serial := m.Tag &^ kindMask; {
		case !open:
			return errors.Join(data.Err(), remarks.Err())
		case errors.Is(m.Err, tagwire.ErrPeerClosed):
			ends++
		case m.Err != nil:
			return m.Err
		case m.Tag&kindMask == kindRemark:
			fmt.Printf("%s says %q\n", m.From.Peer().Name, m.Data)
		case serial != next[m.From] || string(m.Data) != reading(serial):
			return fmt.Errorf("reading %d from %v is wrong or out of order", serial, m.From)
		default:
			next[m.From]++
			total++
		}
		m.Release()
	}
	if total != sensors*readings {
		return fmt.Errorf("got %d readings of %d", total, sensors*readings)
	}
	fmt.Printf("%d readings from %d sensors, all in order\n", total, len(next))
	return nil
}

func sense(ctx context.Context, args []string) error {
	w, err := tagwire.NewWorker(tagwire.WithName(args[1]))
	if err != nil {
		return err
	}
	defer w.Close()
	ep, err := w.Dial(ctx, args[0])
	if err != nil {
		return err
	}
	for serial := range uint64(readings) {
		// A sender that runs ahead of the collector waits here.
		if err := ep.Send(ctx, kindReading|serial, []byte(reading(serial))); err != nil {
			return err
		}
		if sent := serial + 1; sent%remarkEvery == 0 {
			if err := ep.Send(ctx, kindRemark, fmt.Appendf(nil, "%d sent", sent)); err != nil {
				return err
			}
		}
	}
	return w.Close() // nil means that the collector's process has every message
}

func reading(serial uint64) string { return strconv.FormatUint(serial*serial, 10) }
