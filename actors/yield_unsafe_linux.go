package actors

import _ "unsafe" // for linkname

// An ordinary system call keeps its processor until the runtime notices, and these release
// it at once. The runtime keeps them for gVisor; see go.dev/issue/67401.

//go:linkname enterBlockingSyscall runtime.entersyscallblock
func enterBlockingSyscall()

//go:linkname exitSyscall runtime.exitsyscall
func exitSyscall()
