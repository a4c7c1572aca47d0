package tagwire_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/tagwire/tagwire"
)

// dialSelf connects a worker to itself, in place of a second process.
func dialSelf(ctx context.Context, w *tagwire.Worker) (dialled, accepted *tagwire.Endpoint) {
	ln, err := w.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer ln.Close()
	if dialled, err = w.Dial(ctx, ln.Addr().String()); err == nil {
		accepted, err = ln.Accept(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
	return dialled, accepted
}

func ExampleHandler() {
	const upper = 1
	ctx := context.Background()
	w, err := tagwire.NewWorker()
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close()

	err = w.Handle(upper, func(_ context.Context, r *tagwire.Request) error {
		if r.Len > 10 {
			return &tagwire.CallError{Code: 413, Message: "too long"}
		}
		text, err := r.Data()
		if err != nil {
			return err
		}
		return r.Reply(bytes.ToUpper(text))
	})
	if err != nil {
		log.Fatal(err)
	}

	ep, _ := dialSelf(ctx, w)
	for _, text := range []string{"hello", "hello again"} {
		reply, err := ep.Call(ctx, upper, nil, []byte(text))
		if failure, ok := errors.AsType[*tagwire.CallError](err); ok {
			fmt.Println(failure.Code, failure.Message)
		} else {
			fmt.Println(string(reply), err)
		}
	}
	// Output:
	// HELLO <nil>
	// 413 too long
}

func ExampleStream() {
	ctx := context.Background()
	w, err := tagwire.NewWorker()
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close()
	client, server := dialSelf(ctx, w)

	out, err := client.OpenStream(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprint(out, "hello")
	out.Close()

	in, err := server.Streams().Accept()
	if err != nil {
		log.Fatal(err)
	}
	defer in.Close()
	text, err := io.ReadAll(in)
	fmt.Println(string(text), err)
	// Output: hello <nil>
}
