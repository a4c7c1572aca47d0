//go:build !tagwire_portable

package shm

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tagwire/tagwire/hwio"
)

// rank puts shared memory ahead of every network transport.
const rank = 100

// host is the transport as one worker opened it. It is immutable.
type host struct {
	bootID []byte // names the running kernel; empty where /proc is hidden
	// strangerUID is how the kernel reports any user that this user namespace
	// does not map, or -1 if it maps them all.
	strangerUID int
}

func (transport) Open(hwio.Options) (hwio.Interface, error) {
	fd, err := createFile()
	if err != nil {
		return nil, fmt.Errorf("%w: shared memory needs sealed memory files: %w", hwio.ErrUnsupported, err)
	}
	_ = unix.Close(fd)
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return &host{bootID: bytes.TrimSpace(bootID), strangerUID: strangerUID()}, nil
}

func (*host) Attributes() hwio.Attributes {
	return hwio.Attributes{
		Rank:    rank,
		Local:   true,
		Devices: []string{fmt.Sprintf("memfd: a ring of %d KiB each way", ringBytes>>10)},
	}
}

func (*host) Close() error { return nil }

// sameUser reports whether uid is certain to be this process's user.
func (h *host) sameUser(uid int) bool { return uid == os.Geteuid() && uid != h.strangerUID }

func strangerUID() int {
	ranges, _ := os.ReadFile("/proc/self/uid_map")
	if strings.HasSuffix(string(ranges), " 4294967295\n") {
		return -1
	}
	setting, _ := os.ReadFile("/proc/sys/kernel/overflowuid")
	if uid, err := strconv.Atoi(string(bytes.TrimSpace(setting))); err == nil {
		return uid
	}
	return 65534 // the kernel's default
}
