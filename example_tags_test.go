package tagwire_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/tagwire/tagwire"
)

// A receive takes the oldest message whose tag, under the mask, is the one wanted.
func ExampleMatch() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()
	for _, tag := range []uint64{0x101, 0x207, 0x208} {
		check(c.toServer.Send(ctx, tag, nil))
	}

	for _, match := range []tagwire.Match{{Tag: 0x200, Mask: 0xf00}, tagwire.Exact(0x208), tagwire.Any()} {
		fmt.Printf("%#x\n", must(c.server.Recv(ctx, match, nil)).Tag)
	}
	// Output:
	// 0x207
	// 0x208
	// 0x101
}

func ExampleFuture() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	answer := c.toServer.RecvAsync(ctx, tagwire.Exact(1), make([]byte, 64))
	alarm := c.toServer.RecvAsync(ctx, tagwire.Exact(2), make([]byte, 64))
	check(c.toClient.Send(ctx, 1, []byte("42")))
	select {
	case <-answer.Done():
		fmt.Println("an answer of", must(answer.Wait()).Len, "bytes")
	case <-alarm.Done():
		fmt.Println("an alarm")
	}

	alarm.Cancel()
	_, err := alarm.Wait() // only now is its buffer free
	fmt.Println(errors.Is(err, context.Canceled))
	// Output:
	// an answer of 2 bytes
	// true
}

// A large send waits for its receive, so two peers that swap buffers must not
// both block in Send.
func ExampleWaitAll() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	swap := func(ep *tagwire.Endpoint) error {
		out, in := make([]byte, 1<<20), make([]byte, 1<<20)
		return tagwire.WaitAll(ep.SendAsync(ctx, 1, out), ep.RecvAsync(ctx, tagwire.Exact(1), in))
	}
	other := make(chan error)
	go func() { other <- swap(c.toClient) }()
	fmt.Println(swap(c.toServer), <-other)
	// Output: <nil> <nil>
}

func ExampleInbox() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()
	check(c.toServer.Send(ctx, 1, []byte("one")))
	check(c.toServer.Send(ctx, 2, []byte("two")))
	c.toServer.CloseSend()

	in := c.toClient.Inbox(ctx, tagwire.Any())
	defer in.Close()
	for m := range in.C {
		fmt.Printf("%d %s\n", m.Tag, m.Data)
		m.Release()
	}
	check(in.Err())
	// Output:
	// 1 one
	// 2 two
}

func ExampleMessage() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()
	check(c.toServer.SendFrames(ctx, 1, []byte("header"), []byte("body")))
	c.toServer.CloseSend()

	for m, err := range c.toClient.Messages(ctx, tagwire.Any()) {
		check(err)
		fmt.Printf("%q\n", m.Frames())
		m.Release()
	}
	// Output: ["header" "body"]
}

// A claim gives a message's size before its payload moves.
func ExampleClaim() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()
	sent := c.toServer.SendAsync(ctx, 1, make([]byte, 3<<20))

	claim := must(c.server.Claim(ctx, tagwire.Any()))
	buf := make([]byte, claim.Len)
	fmt.Println(must(claim.Recv(ctx, buf)).Len)
	must(sent.Wait())
	// Output: 3145728
}
