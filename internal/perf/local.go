package perf

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/pprof"
)

const serverRole = "server"

// StartServer starts a server on the loopback interface in a second process,
// whose Line is its address. The program must call [ServeIfChild]. If profile
// is not empty, the server writes a CPU profile to that file. Only Close ends
// it, and not ctx, since a kill would lose the profile.
func StartServer(ctx context.Context, profile string) (*Process, error) {
	return Start(context.WithoutCancel(ctx), serverRole, profile)
}

// ServeIfChild takes over a process that this package started.
func ServeIfChild() {
	RunIfChild(computeRole, runCompute)
	RunIfChild(pairRole, runPair)
	RunIfChild(rankRole, runRank)
	RunIfChild(serverRole, func(ctx context.Context, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("got %d arguments, want 1", len(args))
		}
		return Profile(args[0], func() error {
			server, err := Listen("127.0.0.1:0", slog.New(slog.DiscardHandler))
			if err != nil {
				return err
			}
			fmt.Println(server.Addr())
			return server.Serve(ctx)
		})
	})
}

// RunLocal makes one measurement, against a second process of its own.
func RunLocal(ctx context.Context, spec Spec) (result Result, err error) {
	err = withLocalServer(ctx, func(c *Client) (err error) {
		result, err = c.Run(ctx, spec)
		return err
	})
	return result, err
}

func withLocalServer(ctx context.Context, use func(*Client) error) error {
	server, err := StartServer(ctx, "")
	if err != nil {
		return err
	}
	client, err := NewClient(server.Line)
	if err != nil {
		return errors.Join(err, server.Close())
	}
	return errors.Join(use(client), client.Close(), server.Close())
}

// Profile calls run, and writes a CPU profile of it to path unless that is empty.
func Profile(path string, run func() error) error {
	if path == "" {
		return run()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = run()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
