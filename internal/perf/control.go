package perf

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/internal/config"
	"github.com/tagwire/tagwire/worker"
)

// The control messages are JSON:
//
//	client                         server
//	  request      ------------->
//	               <-------------  reply, with a ticket or a refusal
//	  hello        ------------->  (on each endpoint of the measurement)
//	               <-------------  reply, with the usage or a failure
const (
	controlVersion = 1
	maxControl     = 4096 // bytes in a message; a longer one ends the exchange
	maxFailure     = 512  // bytes of an error's text that a reply carries

	// controlTimeout bounds the wait for a message that should come at once.
	controlTimeout = 5 * time.Second
)

type request struct {
	Version int
	Spec    Spec
}

type reply struct {
	Failure string
	Ticket  string
	Usage   usage
}

// hello tells an endpoint of the measurement from a stranger's.
type hello struct {
	Ticket string
	Index  int // 0 for the session's own endpoint, then its peers
}

type controlMessage interface{ request | reply | hello }

func newControlWorker() (*tagwire.Worker, error) {
	cfg, err := controlConfig(os.Environ())
	if err != nil {
		return nil, err
	}
	return worker.New(cfg)
}

// controlConfig leaves out busy polling, which would take a core from the
// measurement on each side.
func controlConfig(environ []string) (*config.Config, error) {
	return config.Build(environ, func(c *config.Config) error { c.BusyPoll = false; return nil })
}

func sendControl[M controlMessage](ctx context.Context, ep *tagwire.Endpoint, message M) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	return ep.Send(ctx, tagControl, data)
}

func recvControl[M controlMessage](ctx context.Context, ep *tagwire.Endpoint, patience time.Duration) (M, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var message M
	buf := make([]byte, maxControl)
	info, err := ep.Recv(ctx, tagwire.Exact(tagControl), buf)
	if err != nil {
		return message, err
	}
	if json.Unmarshal(buf[:info.Len], &message) != nil {
		return message, fmt.Errorf("malformed control message %.40q", buf[:info.Len])
	}
	return message, nil
}

func failure(err error) reply {
	text := err.Error()
	return reply{Failure: text[:min(len(text), maxFailure)]}
}

// err is the failure that the server reported, if any.
func (r reply) err() error {
	if r.Failure == "" {
		return nil
	}
	return fmt.Errorf("the server says %q", r.Failure)
}

// hangUp closes ep without waiting long for a peer that does not cooperate.
func hangUp(ctx context.Context, ep *tagwire.Endpoint) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = ep.Shutdown(ctx) // nothing more is wanted from the peer
}
