package child

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/internal/testutil/wait"
)

func command() (*exec.Cmd, error) {
	cmd := exec.Command("/proc/self/exe") // the binary's folder may be closed to other users
	// A stopped child cannot notice that its input has ended.
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd, nil
}

// AsUser runs the child under that user and group id. It needs root.
func AsUser(id int) Option {
	return func(cmd *exec.Cmd) {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
	}
}

// InNamespaces gives the child new namespaces, named by CLONE_NEW flags. Without
// root it also gets a user namespace. In that, this process's user is root.
func InNamespaces(flags uintptr) Option {
	return func(cmd *exec.Cmd) {
		attr := cmd.SysProcAttr
		attr.Cloneflags = flags
		if os.Geteuid() != 0 || flags&syscall.CLONE_NEWUSER != 0 {
			attr.Cloneflags |= syscall.CLONE_NEWUSER
			attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
			attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		}
	}
}

// AwaitStop waits until the child has stopped, as it does in Freeze.
func (p *Process) AwaitStop() {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID())) // the pattern is well formed
		return len(threads) > 0 && !slices.ContainsFunc(threads, isRunning)
	}, wait.Patience, time.Millisecond, "the child does not stop")
}

func isRunning(statPath string) bool {
	stat, err := os.ReadFile(statPath)
	return err != nil || !bytes.Contains(stat, []byte(") T "))
}
