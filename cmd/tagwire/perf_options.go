package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tagwire/tagwire/internal/perf"
	"github.com/tagwire/tagwire/internal/units"
)

// Default durations. The first makes a default run take about 25 seconds.
const (
	measureDuration = 360 * time.Millisecond
	soakDuration    = 10 * time.Second
)

// perfOptions is the command line of "tagwire perf".
type perfOptions struct {
	addr, listen string
	tests        []perf.Test
	transports   []string
	sizes        []int
	common       perf.Spec // what every measurement shares
	soak, json   bool
	profile      string
}

func perfHelp() string {
	var b strings.Builder
	b.WriteString(`Usage:
  tagwire perf [options]        measure against a second process on this host
  tagwire perf --listen ADDR    serve other hosts' measurements, until interrupted
  tagwire perf [options] ADDR   measure against that server

ADDR is host:port or unix:///path. A server admits anyone who can reach it.
Times are one way: half of a round trip. Every payload is checked.

Tests (* only when named, or with --test all):
`)
	table := newTable(&b)
	for _, t := range perf.Tests {
		mark := ""
		if t.OnRequest {
			mark = "*"
		}
		fmt.Fprintf(table, "  %s%s\t%s\n", t.Name, mark, t.About)
	}
	table.Flush()
	return b.String()
}

func parsePerf(args []string, stdout io.Writer) (o perfOptions, err error) {
	var tests []string
	flags := flag.NewFlagSet("perf", flag.ContinueOnError)
	flags.Func("listen", "serve on `ADDR`", filled(&o.listen, "host:port or unix:///path"))
	flags.Func("test", "run these `TESTS`, such as latency,rate", listOf(&tests, parseName))
	flags.Func("transport", "use these `NAMES` in turn (default: the best, then tcp)", listOf(&o.transports, parseName))
	flags.Func("sizes", "message `SIZES`, such as 8,64k,1MiB (default: each test's own)", listOf(&o.sizes, units.ParseSize))
	flags.Func("scheme", "force `SCHEME` wherever it can carry the message: eager, get, put, staged, pipeline or fragments", scheme(&o.common.Scheme))
	flags.Func("lanes", "use `N` lanes (default: the transport's own)", count(&o.common.Lanes, perf.MaxLanes))
	flags.Func("window", "keep `N` messages in flight, where a test has a window; fewer if memory requires", count(&o.common.Window, perf.MaxWindow))
	flags.Func("peers", "connect `N` peers, in the echo and idle tests", count(&o.common.Peers, perf.MaxPeers))
	flags.Func("ranks", "start `N` ranks, in the allreduce and broadcast tests (default 2)", count(&o.common.Ranks, perf.MaxRanks))
	flags.TextVar(&o.common.Cell, "cell", perf.Cell(0), "`NAME` of the cell test's cell, such as 16senders+inbox (default: base)")
	flags.Func("duration", fmt.Sprintf("`TIME` for each measurement (default %v, or %v for a soak)", measureDuration, soakDuration), duration(&o.common.Duration))
	flags.BoolVar(&o.common.Cancellable, "cancellable", false, "give every operation a context that can be cancelled")
	flags.BoolVar(&o.soak, "soak", false, "run mixed traffic with cancellations, and check every byte")
	flags.BoolVar(&o.json, "json", false, "print the results as a JSON array")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile to `FILE`, and the second process's to FILE.server")
	if o.addr, err = parse(flags, args, perfHelp(), stdout); err != nil {
		return o, err
	}

	if o.listen != "" {
		return o, checkListen(flags, o.addr)
	}
	if o.soak {
		if tests != nil {
			return o, usagef("--soak is a test of its own: leave out --test")
		}
		tests = []string{"soak"}
		o.common.Duration = cmp.Or(o.common.Duration, soakDuration)
	}
	o.common.Duration = cmp.Or(o.common.Duration, measureDuration)
	if o.tests, err = selectTests(tests); err != nil {
		return o, usageError{err}
	}
	for _, spec := range o.plan([]string{""}) {
		if _, err := spec.Resolve(); err != nil {
			return o, usagef("%s: %w", spec.Test, err)
		}
	}
	return o, nil
}

// checkListen refuses what only a client can use.
func checkListen(flags *flag.FlagSet, addr string) (err error) {
	if addr != "" {
		return usagef("give either --listen or a server's address (%q), not both", addr)
	}
	flags.Visit(func(f *flag.Flag) {
		if f.Name != "listen" && f.Name != "cpuprofile" {
			err = usagef("--%s does not go with --listen: give it to the client", f.Name)
		}
	})
	return err
}

func selectTests(names []string) ([]perf.Test, error) {
	if names == nil {
		return slices.DeleteFunc(slices.Clone(perf.Tests), func(t perf.Test) bool { return t.OnRequest }), nil
	}
	var tests []perf.Test
	for _, name := range names {
		if name == "all" {
			tests = append(tests, perf.Runnable()...)
			continue
		}
		test, err := perf.Find(name)
		if err != nil {
			return nil, err
		}
		tests = append(tests, test)
	}
	return tests, nil
}

// plan lists the measurements to make over those transports.
func (o *perfOptions) plan(transports []string) []perf.Spec {
	var specs []perf.Spec
	for _, transport := range transports {
		for _, test := range o.tests {
			for _, size := range test.SizesFor(o.sizes) {
				spec := o.common
				spec.Test, spec.Transport, spec.Size = test.Name, transport, size
				specs = append(specs, spec)
			}
		}
	}
	return specs
}
