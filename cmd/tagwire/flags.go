package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/internal/units"
	"github.com/tagwire/tagwire/proto"
)

// parse reads options, on either side of at most one address, and returns the
// address. Asked for help, it prints help and the options.
func parse(flags *flag.FlagSet, args []string, help string, stdout io.Writer) (addr string, err error) {
	for {
		if err := parseOptions(flags, args, help, stdout); err != nil {
			return "", err
		}
		switch {
		case flags.NArg() == 0:
			return addr, nil
		case flags.Arg(0) == "":
			return "", usagef("the address is empty: want host:port or unix:///path")
		case addr != "":
			return "", usagef("got two addresses, %q and %q: want at most one", addr, flags.Arg(0))
		}
		addr, args = flags.Arg(0), flags.Args()[1:]
	}
}

// parseOptions reads options up to the first argument that is none.
func parseOptions(flags *flag.FlagSet, args []string, help string, stdout io.Writer) error {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, help)
		printOptions(flags, stdout)
	} else if err != nil {
		return explain(flags, err)
	}
	return err
}

// explain adds the options that exist to a complaint about one that does not.
func explain(flags *flag.FlagSet, err error) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return usageError{err}
	}
	var names []string
	flags.VisitAll(func(f *flag.Flag) { names = append(names, "--"+f.Name) })
	return usagef("unknown option --%s: want one of %s", name, strings.Join(names, ", "))
}

func printOptions(flags *flag.FlagSet, w io.Writer) {
	fmt.Fprintln(w, "\nOptions:")
	table := newTable(w)
	flags.VisitAll(func(f *flag.Flag) {
		value, text := flag.UnquoteUsage(f)
		fmt.Fprintf(table, "  --%s %s\t%s\n", f.Name, value, text)
	})
	table.Flush()
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// filled returns a flag's setter that refuses blank text, which an unset shell
// variable gives and which would pass for no flag.
func filled(s *string, want string) func(string) error {
	return func(text string) error {
		if *s = text; strings.TrimSpace(text) == "" {
			return errors.New("want " + want)
		}
		return nil
	}
}

// scheme returns a flag's setter that takes what TAGWIRE_SCHEME does.
func scheme(name *string) func(string) error {
	return func(text string) error {
		if *name = strings.ToLower(strings.TrimSpace(text)); config.IsAuto(text) || config.IsOff(text) {
			*name = proto.Auto.String()
		}
		return nil
	}
}

// listOf returns a flag's setter that appends comma-separated values to list.
func listOf[T any](list *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			*list = append(*list, value)
		}
		return nil
	}
}

// count returns a flag's setter for a number from 1 to most, or 0 for "auto".
func count(n *int, most int) func(string) error {
	return func(text string) (err error) {
		if *n = 0; config.IsAuto(text) {
			return nil
		}
		if *n, err = strconv.Atoi(strings.TrimSpace(text)); err != nil || *n < 1 || *n > most {
			return fmt.Errorf("want a whole number from 1 to %d", most)
		}
		return nil
	}
}

// duration returns a flag's setter for a time longer than zero.
func duration(d *time.Duration) func(string) error {
	return func(text string) (err error) {
		if *d, err = units.ParseDuration(text); err == nil && *d <= 0 {
			err = errors.New("want more than 0")
		}
		return err
	}
}

func parseName(text string) (string, error) {
	if text == "" {
		return "", errors.New("a name is missing")
	}
	return strings.ToLower(text), nil
}
