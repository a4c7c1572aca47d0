package perf

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// FreePort picks a loopback port for rank 0 of a job. It is below those that the
// kernel hands out, so that no dial takes it before rank 0 listens.
func FreePort() (_ string, err error) {
	const first, ports, tries = 10000, 20000, 100
	for range tries {
		port := strconv.Itoa(first + rand.IntN(ports))
		var ln net.Listener
		if ln, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			return port, ln.Close()
		}
	}
	return "", fmt.Errorf("no free port for rank 0: %w", err)
}
