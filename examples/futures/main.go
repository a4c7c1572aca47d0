// Futures shows tagged sends and receives that run in the background, a select
// over them, and cancellation.
//
// One process sends a document in pieces. The other receives them in an order of
// its own, since tags say which is which, and answers with a checksum.
package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/examples/internal/peers"
)

const (
	pieces    = 4 // with the tags 0 to 3
	pieceSize = 1 << 20

	tagChecksum  = 100
	tagComplaint = 101
	tagDraft     = 102
)

func main() { peers.Main(send, receive) }

func send(ctx context.Context, start peers.Start) error {
	w, err := tagwire.NewWorker()
	if err != nil {
		return err
	}
	defer w.Close()
	ln, err := w.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	start(ln.Addr().String())
	ep, err := ln.Accept(ctx)
	if err != nil {
		return err
	}
	document := make([]byte, pieces*pieceSize)
	rand.Read(document)

	// A large send waits for its receive. Nobody wants this one, so it times out,
	// and a send that reports that is never received.
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	if err := ep.Send(brief, tagDraft, document); !errors.Is(err, context.DeadlineExceeded) {
		return errors.Join(errors.New("the draft should have timed out"), err)
	}
	fmt.Println("the draft timed out")

	// Each operation borrows its buffer until its future resolves.
	var sum [sha256.Size]byte
	checksum := ep.RecvAsync(ctx, tagwire.Exact(tagChecksum), sum[:])
	complaint := ep.RecvAsync(ctx, tagwire.Exact(tagComplaint), nil)
	var sends []tagwire.Future[tagwire.Info]
	for i := range pieces {
		sends = append(sends, ep.SendAsync(ctx, uint64(i), document[i*pieceSize:][:pieceSize]))
	}
	if err := tagwire.WaitAll(sends...); err != nil {
		return err
	}

	select {
	case <-checksum.Done():
	case <-complaint.Done():
		_, err := complaint.Wait()
		return errors.Join(errors.New("no checksum came"), err)
	}
	if _, err := checksum.Wait(); err != nil {
		return err
	}
	if sum != sha256.Sum256(document) {
		return errors.New("the checksum is wrong")
	}
	fmt.Printf("%d pieces arrived intact\n", pieces)

	complaint.Cancel()
	if _, err := complaint.Wait(); !errors.Is(err, context.Canceled) {
		return errors.Join(errors.New("the spare receive should have been cancelled"), err)
	}
	fmt.Println("the spare receive was cancelled")
	return w.Close()
}

func receive(ctx context.Context, args []string) error {
	w, err := tagwire.NewWorker()
	if err != nil {
		return err
	}
	defer w.Close()
	ep, err := w.Dial(ctx, args[0])
	if err != nil {
		return err
	}

	document := make([]byte, pieces*pieceSize)
	var receives []tagwire.Future[tagwire.Info]
	for i := pieces - 1; i >= 0; i-- {
		receives = append(receives, ep.RecvAsync(ctx, tagwire.Exact(uint64(i)), document[i*pieceSize:][:pieceSize]))
	}
	if err := tagwire.WaitAll(receives...); err != nil {
		return errors.Join(err, ep.Send(ctx, tagComplaint, nil))
	}
	sum := sha256.Sum256(document)
	if err := ep.Send(ctx, tagChecksum, sum[:]); err != nil {
		return err
	}

	if info, err := ep.Recv(ctx, tagwire.Any(), document); !errors.Is(err, tagwire.ErrPeerClosed) {
		return errors.Join(fmt.Errorf("nothing should be left, but got tag %d", info.Tag), err)
	}
	return nil
}
