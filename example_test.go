package tagwire_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/tagwire/tagwire"
)

// The examples put both workers in one process, so that they can run anywhere.
// The folder examples has programs of several processes.

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// connected is two workers, and each one's endpoint for the other.
type connected struct {
	client, server     *tagwire.Worker
	toServer, toClient *tagwire.Endpoint
}

func connect(ctx context.Context) *connected {
	c := &connected{client: must(tagwire.NewWorker()), server: must(tagwire.NewWorker())}
	ln := must(c.server.Listen("127.0.0.1:0"))
	c.toServer = must(c.client.Dial(ctx, ln.Addr().String()))
	c.toClient = must(ln.Accept(ctx))
	return c
}

func (c *connected) Close() error { return errors.Join(c.client.Close(), c.server.Close()) }

func Example() {
	ctx := context.Background()
	server := must(tagwire.NewWorker())
	defer server.Close()
	ln := must(server.Listen("127.0.0.1:0"))

	client := must(tagwire.NewWorker(tagwire.WithName("client")))
	defer client.Close()
	toServer := must(client.Dial(ctx, ln.Addr().String()))
	check(toServer.Send(ctx, 7, []byte("hello")))

	toClient := must(ln.Accept(ctx))
	buf := make([]byte, 64)
	info := must(toClient.Recv(ctx, tagwire.Exact(7), buf))
	fmt.Printf("%s from %s\n", buf[:info.Len], info.From.Peer().Name)
	// Output: hello from client
}

func ExampleAdmit() {
	server, client := must(tagwire.NewWorker()), must(tagwire.NewWorker())
	defer server.Close()
	defer client.Close()
	ln := must(server.Listen("127.0.0.1:0", tagwire.Admit(func(p tagwire.Peer) error {
		if len(p.Certificates) == 0 {
			return errors.New("a certificate is required")
		}
		return nil
	})))

	_, err := client.Dial(context.Background(), ln.Addr().String())
	if rejected, ok := errors.AsType[*tagwire.RejectedError](err); ok {
		fmt.Println(rejected.Reason)
	}
	// Output: a certificate is required
}

// What a peer sent before it closed can still be received.
func ExampleEndpoint_shutdown() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	check(c.toServer.Send(ctx, 1, []byte("last words")))
	check(c.toServer.Shutdown(ctx))

	m := must(c.toClient.RecvMessage(ctx, tagwire.Any()))
	fmt.Printf("%s\n", m.Data)
	_, err := c.toClient.RecvMessage(ctx, tagwire.Any())
	fmt.Println(errors.Is(err, tagwire.ErrPeerClosed))
	// Output:
	// last words
	// true
}
