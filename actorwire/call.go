package actorwire

import (
	"context"
	"errors"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/backoff"
)

// call tries until a node has been sent the call, or listenerWait has passed. It does so even
// at an address that was lost, since its caller is often replacing what that node ran.
// Messages to such an address do not wait with it.
func (n *Node) call(ctx context.Context, address string, id uint32, data []byte) ([]byte, error) {
	patience, cancel := context.WithTimeout(ctx, n.listenerWait)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	var pauses backoff.Sleeper
	for {
		ep, err := n.endpointTo(ctx, address)
		if err == nil {
			var reply []byte
			if reply, err = ep.Call(ctx, id, nil, data); !errors.Is(err, tagwire.ErrRetry) {
				return reply, err
			}
		}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case n.isClosing():
			return nil, errShutDown
		case patience.Err() != nil || isAnswer(err):
			return nil, err
		}
		pauses.Sleep(patience)
		if err := n.awaitListener(patience, address); patience.Err() != nil {
			n.noteLoss(address) // one dial follows, since that may have cut a slow handshake short
		} else if err != nil {
			return nil, err
		}
	}
}

// isAnswer reports whether a link failed since its listener said that it is no node of this version.
func isAnswer(err error) bool {
	_, refused := errors.AsType[*tagwire.CallError](err)
	return refused || errors.Is(err, tagwire.ErrNoHandler)
}

func (n *Node) endpointTo(ctx context.Context, address string) (*tagwire.Endpoint, error) {
	l, err := n.linkTo(address)
	if err != nil {
		return nil, err
	}
	select {
	case <-l.ready:
		return l.endpoint, nil
	case <-l.ended:
		return nil, l.cause
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// awaitListener fails at once where no wait would help, as with a bad address or a rejection.
func (n *Node) awaitListener(ctx context.Context, address string) error {
	ep, err := n.worker.Dial(ctx, address, tagwire.Private(), tagwire.WaitForListener())
	if err == nil {
		_ = ep.Shutdown(ctx) // it has carried nothing
	}
	return err
}
