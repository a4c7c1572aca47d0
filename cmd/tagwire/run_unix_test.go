//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// script runs a shell script as three ranks.
func script(t *testing.T, text string, options ...string) (status int, stdout, stderr string) {
	return command(t.Context(), append(append([]string{"run", "-n", "3"}, options...), "sh", "-c", text)...)
}

func TestRunMarksWholeLines(t *testing.T) {
	status, stdout, stderr := script(t, `printf "$RANK of "; echo oops >&2; printf "$WORLD_SIZE\nat $MASTER_ADDR"`)
	require.Zero(t, status)
	require.ElementsMatch(t, []string{"[0] 0 of 3", "[1] 1 of 3", "[2] 2 of 3", "[0] at 127.0.0.1", "[1] at 127.0.0.1", "[2] at 127.0.0.1", ""},
		strings.Split(stdout, "\n"))
	require.ElementsMatch(t, []string{"[0] oops", "[1] oops", "[2] oops", ""}, strings.Split(stderr, "\n"))
}

func TestRunEndsEveryProcessAfterAFailure(t *testing.T) {
	// The pipe ends when the last process that holds it has.
	path := filepath.Join(t.TempDir(), "held")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	t.Setenv("HELD", path)
	gone := make(chan error)
	go func() {
		_, err := os.ReadFile(path)
		gone <- err
	}()
	status, _, stderr := script(t, `trap "" TERM; [ $RANK = 1 ] && exec 3>$HELD; sleep 600 & [ $RANK = 1 ] && exit 7; wait`, "--grace", "10ms")
	require.Equal(t, 7, status)
	require.Equal(t, "tagwire run: rank 1 failed: exit status 7\n", stderr)
	require.NoError(t, <-gone)
}

func TestRunKeepsGoingOnRequest(t *testing.T) {
	status, stdout, stderr := script(t, `[ $RANK = 1 ] && kill -9 $$; sleep 0.4; echo done`, "--keep-going")
	require.Zero(t, status)
	require.Equal(t, 2, strings.Count(stdout, "done"))
	require.Contains(t, stderr, "rank 1 failed: signal: killed")

	for text, want := range map[string]int{`kill -9 $$`: 137, `exit $((RANK / 2 * 3))`: 3} {
		status, _, _ = script(t, text, "--keep-going")
		require.Equal(t, want, status, text)
	}
}

func TestRunPassesSignalsOn(t *testing.T) {
	r, w := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer w.Close()
		text := `trap "echo caught; exit 5" USR1; echo ready; while :; do sleep 0.01; done`
		status <- run(t.Context(), []string{"run", "-np", "2", "--keep-going", "sh", "-c", text}, w, io.Discard)
	}()
	lines := bufio.NewReader(r)
	for range 2 {
		_, err := lines.ReadString('\n')
		require.NoError(t, err)
	}
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGUSR1))
	rest, err := io.ReadAll(lines)
	require.NoError(t, err)
	require.Equal(t, 2, strings.Count(string(rest), "caught"))
	require.Equal(t, 5, <-status)
}

func TestRunNamesAMissingProgram(t *testing.T) {
	status, _, stderr := command(t.Context(), "run", "-n", "2", "./no-such-program")
	require.Equal(t, exitFailed, status)
	require.Contains(t, stderr, "no-such-program")
}

func TestRunUnderNohupSurvivesAHangup(t *testing.T) {
	signal.Ignore(syscall.SIGHUP)
	defer signal.Reset(syscall.SIGHUP)
	defer signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // Reset alone does not undo Ignore
	status, _, stderr := script(t, `kill -HUP $PPID $$`)
	require.Zero(t, status, stderr)
}

type failingWriter func() error

func (f failingWriter) Write([]byte) (int, error) { return 0, f() }

func TestRunFailsIfOutputIsLost(t *testing.T) {
	var stderr strings.Builder
	full := failingWriter(func() error { return syscall.ENOSPC })
	require.Equal(t, exitFailed, run(t.Context(), []string{"run", "-n", "2", "echo", "result"}, full, &stderr))
	require.Equal(t, "tagwire run: output was lost: "+syscall.ENOSPC.Error()+"\n", stderr.String())

	unwanted := failingWriter(func() error { return syscall.EPIPE })
	require.Zero(t, run(t.Context(), []string{"run", "-n", "2", "echo", "result"}, unwanted, io.Discard))
}

func TestRunEndsOnASignalThoughNobodyReadsItsOutput(t *testing.T) {
	for _, text := range []string{`echo unread; exec sleep 600`, `exit 7`} {
		stuck := failingWriter(sync.OnceValue(func() error { // a later write would signal the next test
			err := syscall.Kill(os.Getpid(), syscall.SIGTERM)
			<-t.Context().Done()
			return err
		}))
		status := run(t.Context(), []string{"run", "-n", "1", "--grace", "10ms", "sh", "-c", text}, stuck, stuck)
		require.Equal(t, 128+int(syscall.SIGTERM), status, text)
	}
}
