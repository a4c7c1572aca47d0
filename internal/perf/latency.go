package perf

import (
	"context"

	"github.com/tagwire/tagwire"
)

func drivePing(s *session, m *Meter) error { return s.player.Ping(m) }
func driveWake(s *session, m *Meter) error { return s.player.Wake(m) }
func answerPing(s *session) error          { return s.player.Pong() }

func prepareBlocking(s *session) error {
	s.player = NewPlayer(s.pipe(s.ep, tagData), s.Size)
	return nil
}

// blockingPipe is an endpoint's Send and Recv, on one tag.
type blockingPipe struct {
	ctx context.Context
	ep  *tagwire.Endpoint
	tag uint64
}

func (s *session) pipe(ep *tagwire.Endpoint, tag uint64) *blockingPipe {
	return &blockingPipe{s.ctx, ep, tag}
}

func (p *blockingPipe) Send(data []byte) error { return p.ep.Send(p.ctx, p.tag, data) }

func (p *blockingPipe) Recv(buf []byte) ([]byte, error) {
	info, err := p.ep.Recv(p.ctx, tagwire.Exact(p.tag), buf)
	if err != nil {
		return nil, err
	}
	return buf[:info.Len], nil
}
