package perf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tagwire/tagwire"
)

// dialTimeout bounds the wait for a server that is not listening yet.
const dialTimeout = 5 * time.Second

// Client drives measurements against one server, one at a time.
type Client struct {
	addr    string
	control *tagwire.Worker
}

// NewClient returns a client of the server at addr.
func NewClient(addr string) (*Client, error) {
	control, err := newControlWorker()
	if err != nil {
		return nil, err
	}
	return &Client{addr: addr, control: control}, nil
}

// Close releases the client.
func (c *Client) Close() error { return c.control.Close() }

func (c *Client) dial(ctx context.Context, w *tagwire.Worker) (*tagwire.Endpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	ep, err := w.Dial(ctx, c.addr, tagwire.WaitForListener())
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("no server at %s after %v (start one with \"tagwire perf --listen\"): %w", c.addr, dialTimeout, err)
	}
	return ep, err
}

// Transports returns the transport that the library picks for this server, and
// TCP if that is another.
func (c *Client) Transports(ctx context.Context) ([]string, error) {
	ep, err := c.dial(ctx, c.control)
	if err != nil {
		return nil, err
	}
	defer hangUp(ctx, ep)
	others := slices.DeleteFunc(via(ep), func(name string) bool { return name == "tcp" })
	return append(slices.Compact(others), "tcp"), nil
}

func via(ep *tagwire.Endpoint) []string {
	var names []string
	for _, lane := range ep.Lanes() {
		names = append(names, lane.Transport)
	}
	return names
}

// Run makes one measurement, and returns the result of its last turn.
// A test of several pairs or ranks starts them all on this host, and leaves the server out.
func (c *Client) Run(ctx context.Context, spec Spec) (Result, error) {
	test, err := Find(spec.Test)
	if err != nil {
		return Result{}, err
	}
	if test.collective != nil {
		return runRanks(ctx, spec)
	}
	if test.Pairs > 0 {
		return runPairs(ctx, test.Pairs, spec)
	}
	return c.runOnce(ctx, spec)
}

func (c *Client) runOnce(ctx context.Context, spec Spec) (Result, error) {
	results, err := c.run(ctx, spec, nil)
	if err != nil {
		return Result{}, err
	}
	return results[len(results)-1], nil
}

// run returns a result for each turn. Only the last has the allocations and memory.
func (c *Client) run(ctx context.Context, spec Spec, b baton) ([]Result, error) {
	s, err := newSession(ctx, spec, true)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.baton = b
	control, err := c.dial(ctx, c.control)
	if err != nil {
		return nil, err
	}
	defer hangUp(ctx, control)

	if err := sendControl(ctx, control, request{controlVersion, s.Spec}); err != nil {
		return nil, err
	}
	offer, err := recvControl[reply](ctx, control, 2*controlTimeout)
	if err != nil {
		return nil, fmt.Errorf("%s did not answer as a perf server: %w", c.addr, err)
	}
	if err := offer.err(); err != nil {
		return nil, err
	}

	results, ours, err := c.drive(s, offer.Ticket)
	if err != nil {
		// The cause may lie with the server, which then says so.
		s.close()
		report, _ := recvControl[reply](ctx, control, time.Second)
		return nil, errors.Join(err, report.err())
	}
	report, err := recvControl[reply](ctx, control, grace)
	if err := errors.Join(err, report.err()); err != nil {
		return nil, err
	}
	result := &results[len(results)-1]
	result.Allocs = float64(ours.Mallocs+report.Usage.Mallocs) / float64(max(result.Messages, 1))
	result.Memory = ours.Memory + report.Usage.Memory
	return results, nil
}

func (c *Client) drive(s *session, ticket string) ([]Result, usage, error) {
	start := time.Now()
	endpoints := make([]*tagwire.Endpoint, 1+s.Peers)
	for i := range endpoints {
		ep, err := c.dial(s.life, s.worker)
		if err == nil {
			err = sendControl(s.life, ep, hello{ticket, i})
		}
		if err != nil {
			return nil, usage{}, err
		}
		endpoints[i] = ep
	}
	s.ep, s.peers = endpoints[0], endpoints[1:]
	connect, lanes := time.Since(start), via(s.ep)

	var results []Result
	used, err := s.run(func(turn int) error {
		if turn == 0 {
			return s.test.drive(s, NewMeter(s.WarmUp()))
		}
		if turn == 1 && s.Ready != nil {
			if err := s.Ready(); err != nil {
				return err
			}
		}
		timed := NewMeter(s.Duration)
		timed.loop = s.Loop
		s.cancelled.Store(0)
		err := s.test.drive(s, timed)
		results = append(results, timed.Result(s.Spec))
		return err
	})
	if err != nil {
		return nil, usage{}, err
	}
	scheme := mainScheme(s.ep.Stats().Sent)
	for i := range results {
		r := &results[i]
		r.Via, r.SentBy, r.Connect, r.Cancelled = lanes, scheme, connect, s.cancelled.Load()
	}
	return results, used, s.abortOn(s.signal()) // the server may now close its side
}

// mainScheme names the scheme that carried the most bytes.
func mainScheme(sent map[tagwire.Scheme]tagwire.Traffic) string {
	main := tagwire.SchemeEager
	for scheme, traffic := range sent {
		if traffic.Bytes > sent[main].Bytes {
			main = scheme
		}
	}
	return main.String()
}
