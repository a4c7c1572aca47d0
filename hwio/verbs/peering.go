//go:build linux && (amd64 || arm64) && !tagwire_portable

package verbs

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"

	"github.com/tagwire/tagwire/hwio/verbs/internal/ibv"
	"github.com/tagwire/tagwire/hwio/verbs/internal/wire"
)

// peering is what the handshake has settled.
type peering struct {
	peer       wire.Port
	address    wire.Address // the peer's
	path       ibv.Path
	maxMessage int // the port's limit on one work request, in bytes
}

// resolve makes an address handle. That freezes the peer's MAC address, so it is one
// connection's alone, and a later one resolves the peer again.
func (p *port) resolve(ctx context.Context, settled peering) (handle ibv.AH, err error) {
	err = p.handshakes.Run(ctx, func() (err error) {
		handle, err = p.domain.pd.NewAH(settled.path.Route)
		return err
	})
	if err != nil {
		return handle, fmt.Errorf("no route to %v: %w", settled.peer, err)
	}
	return handle, nil
}

// newToken returns a number that only those who are told it can know.
func newToken() uint64 {
	var token [8]byte
	rand.Read(token[:])
	return binary.LittleEndian.Uint64(token[:])
}
