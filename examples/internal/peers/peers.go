// Package peers lets an example start copies of itself. It has nothing to do with
// tagwire, whose processes can be started in any way.
package peers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"

	"golang.org/x/sync/errgroup"
)

// variable tells a process that it is a copy.
const variable = "EXAMPLE_PEER"

// Start starts a copy of this program, whose peer function gets args.
type Start func(args ...string)

// Main runs first, or in a copy, peer. It exits with status 1 unless first and
// every copy succeed. A copy that fails ends the context of first.
func Main(first func(ctx context.Context, start Start) error, peer func(ctx context.Context, args []string) error) {
	log.SetFlags(0)
	g, ctx := errgroup.WithContext(context.Background())
	if os.Getenv(variable) == "" {
		start := func(args ...string) { g.Go(func() error { return run(ctx, args) }) }
		g.Go(func() error { return first(ctx, start) })
	} else {
		go dieWithParent()
		g.Go(func() error { return peer(ctx, os.Args[1:]) })
	}
	if err := g.Wait(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), variable+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	_, err = cmd.StdinPipe() // never written: see dieWithParent
	if err == nil {
		err = cmd.Run()
	}
	if err != nil {
		return fmt.Errorf("peer %q: %w", args, err)
	}
	return nil
}

// dieWithParent relies on the kernel to close the parent's end of the pipe.
func dieWithParent() {
	_, err := io.Copy(io.Discard, os.Stdin)
	log.Fatal(errors.Join(errors.New("the first process has gone"), err))
}
