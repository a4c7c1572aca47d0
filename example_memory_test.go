package tagwire_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/tagwire/tagwire"
)

// A key travels like any other bytes, and lets its holder put and get.
func ExampleRegion() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	region := must(c.server.Alloc(4096, tagwire.ReadWrite))
	defer region.Close()
	check(c.toClient.Send(ctx, 1, must(region.Key().MarshalBinary())))

	var key tagwire.Key
	check(key.UnmarshalBinary(must(c.toServer.RecvMessage(ctx, tagwire.Exact(1))).Data))
	check(c.toServer.Put(ctx, key, 100, []byte("hello")))
	buf := make([]byte, 4)
	check(c.toServer.Get(ctx, key, 101, buf))
	fmt.Printf("%s\n", buf)
	// Output: ello
}

func ExampleGrant() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()
	region := must(c.server.Register([]byte("private public private"), tagwire.Local))
	defer region.Close()
	grant := must(region.Grant(8, 6, tagwire.ReadOnly))

	key := grant.Key()
	buf := make([]byte, key.Len())
	check(c.toServer.Get(ctx, key, 0, buf))
	fmt.Printf("%s\n", buf)

	grant.Revoke()
	fmt.Println(errors.Is(c.toServer.Get(ctx, key, 0, buf), tagwire.ErrAccess))
	// Output:
	// public
	// true
}

func ExampleAtomic() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()
	region := must(c.server.Alloc(8, tagwire.ReadWrite))
	defer region.Close()

	counter := c.toServer.Atomic64(region.Key(), 0)
	fmt.Println(must(counter.FetchAdd(ctx, 5)), must(counter.FetchAdd(ctx, 5)), must(counter.Load(ctx)))
	// Output: 0 5 10
}
