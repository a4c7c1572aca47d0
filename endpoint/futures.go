package endpoint

import (
	"github.com/tagwire/tagwire/actors"
	"github.com/tagwire/tagwire/internal/turn"
)

// blocking supplies the futures of blocking calls.
var blocking turn.Recycler[Info]

// public is f as a program gets it.
func public[T any](f turn.Future[T]) actors.Future[T] { return actors.Future[T](f) }

func succeeded[T any](value T) actors.Future[T] { return public(turn.Succeeded(value)) }

func failed[T any](err error) actors.Future[T] {
	var none T
	return public(turn.Settle(turn.NewFuture[T](), none, err))
}
