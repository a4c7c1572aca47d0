// Kvcache shows batched gets from a passive server, with keys and revocation.
//
// The server keeps a prompt's attention cache in blocks scattered over a pool, and
// hands out a read-only key to each. The client fetches them all in one batch, in
// which the server's program takes no part. To evict a block, the server revokes
// its key: a client that still has it gets an error, never the next tenant's bytes.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/examples/internal/peers"
)

const (
	blockSize    = 64 << 10
	poolBlocks   = 256
	promptBlocks = 48
	evicted      = 17 // the block of the prompt that the server takes back
)

// The handlers' ids.
const (
	callLookup = 1 // replies with the prompt's keys
	callEvict  = 2 // stands for the server running short of memory
)

func main() { peers.Main(serve, fetch) }

// block returns the contents of the prompt's block i.
func block(i int) []byte { return bytes.Repeat([]byte{byte(i + 1)}, blockSize) }

func serve(ctx context.Context, start peers.Start) error {
	w, err := tagwire.NewWorker()
	if err != nil {
		return err
	}
	defer w.Close()

	// The pool's own key grants nothing. Each block has a grant of its own.
	pool, err := w.Alloc(poolBlocks*blockSize, tagwire.Local)
	if err != nil {
		return err
	}
	slots := rand.Perm(poolBlocks)[:promptBlocks]
	grants, keys := make([]*tagwire.Grant, promptBlocks), make([]tagwire.Key, promptBlocks)
	for i, slot := range slots {
		copy(pool.Bytes()[slot*blockSize:], block(i))
		if grants[i], err = pool.Grant(slot*blockSize, blockSize, tagwire.ReadOnly); err != nil {
			return err
		}
		keys[i] = grants[i].Key()
	}
	directory, err := json.Marshal(keys)
	if err != nil {
		return err
	}

	lookup := func(_ context.Context, r *tagwire.Request) error { return r.Reply(directory) }
	evict := func(context.Context, *tagwire.Request) error {
		grants[evicted].Revoke() // once this returns, the slot can be reused
		clear(pool.Bytes()[slots[evicted]*blockSize:][:blockSize])
		return nil
	}
	if err := errors.Join(w.Handle(callLookup, lookup), w.Handle(callEvict, evict)); err != nil {
		return err
	}
	ln, err := w.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	start(ln.Addr().String())
	ep, err := ln.Accept(ctx)
	if err != nil {
		return err
	}
	<-ep.Done()
	return nil
}

func fetch(ctx context.Context, args []string) error {
	w, err := tagwire.NewWorker()
	if err != nil {
		return err
	}
	defer w.Close()
	ep, err := w.Dial(ctx, args[0])
	if err != nil {
		return err
	}
	directory, err := ep.Call(ctx, callLookup, nil, nil)
	if err != nil {
		return err
	}
	var keys []tagwire.Key
	if err := json.Unmarshal(directory, &keys); err != nil {
		return err
	}

	// The scattered blocks land side by side.
	cache := make([]byte, len(keys)*blockSize)
	spans := make([]tagwire.Span, len(keys))
	for i, key := range keys {
		spans[i] = tagwire.Span{Key: key, Data: cache[i*blockSize:][:blockSize]}
	}
	if err := ep.GetBatch(ctx, spans); err != nil {
		return err
	}
	if wrong := wrongBlocks(spans); len(wrong) > 0 {
		return fmt.Errorf("blocks %v are wrong", wrong)
	}
	fmt.Printf("fetched %d scattered blocks in one batch\n", len(spans))

	if _, err := ep.Call(ctx, callEvict, nil, nil); err != nil {
		return err
	}
	clear(cache)
	err = ep.GetBatch(ctx, spans)
	partial, ok := errors.AsType[*tagwire.BatchError](err)
	if !ok || !errors.Is(err, tagwire.ErrAccess) {
		return errors.Join(errors.New("the revoked key should have been refused"), err)
	}
	if wrong := wrongBlocks(spans); !slices.Equal(wrong, partial.Failed) {
		return fmt.Errorf("blocks %v failed, but %v are wrong", partial.Failed, wrong)
	}
	fmt.Printf("after eviction, blocks %v were refused and the other %d arrived\n", partial.Failed, len(spans)-len(partial.Failed))
	return nil
}

func wrongBlocks(spans []tagwire.Span) (wrong []int) {
	for i, span := range spans {
		if !bytes.Equal(span.Data, block(i)) {
			wrong = append(wrong, i)
		}
	}
	return wrong
}
