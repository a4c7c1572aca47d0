package actors

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// yieldThread offers this core to other threads.
func yieldThread() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// napThread leaves the core for the timer's slack, usually 50 µs. Unlike a yield, that costs the
// thread none of its claim to the core.
func napThread() { _ = unix.Nanosleep(&unix.Timespec{Nsec: 1000}, nil) }

// yieldThreadAndProcessor also lets the thread that takes the core run Go code at once.
// Nothing between the two calls of the runtime may grow the stack, or be instrumented.
//
//go:nosplit
//go:norace
func yieldThreadAndProcessor() {
	enterBlockingSyscall()
	_, _, _ = syscall.RawSyscall6(unix.SYS_SCHED_YIELD, 0, 0, 0, 0, 0, 0)
	exitSyscall()
}
