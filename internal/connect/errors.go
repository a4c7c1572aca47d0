package connect

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tagwire/tagwire/hwio"
)

// ErrGone means that a session cannot be resumed: its address leads to another
// worker, or to one that no longer knows it.
var ErrGone = errors.New("the peer no longer has this session")

// ErrForgotten is an ErrGone that the peer itself has proved, so no other address
// can do better.
var ErrForgotten = fmt.Errorf("%w: it has ended there", ErrGone)

// ErrNoListener means that every address of a redial refused the connection, or
// led to a worker without the session.
var ErrNoListener = errors.New("nothing listens")

var (
	errHungUp      = errors.New("the peer hung up during the handshake")
	errSelfConnect = errors.New("nothing listens, and the socket connected to itself")
	errUnanswered  = errors.New("the peer took the connection and said nothing: it is stopped, overloaded, or not a tagwire listener")
	errEvicted     = errors.New("dropped to make room for newer handshakes")
)

// denialCode tells the dialler what kind of failure a denial is.
type denialCode uint8

const (
	deniedFailed   denialCode = iota // the handshake went wrong, or the settings differ
	deniedRejected                   // by ListenOptions.Admit
	deniedBusy                       // worth trying again
	deniedGone                       // no such session
)

// denial is a listener's last word to a dialler that it will not serve.
type denial struct {
	code   denialCode
	reason string
}

func (d *denial) Error() string { return d.reason }

// received is the error that the dialler reports for d.
func (d *denial) received() error {
	switch d.code {
	case deniedRejected:
		return &hwio.RejectedError{Reason: d.reason}
	case deniedBusy:
		return transientError{&hwio.RejectedError{Reason: d.reason}}
	case deniedGone:
		return ErrGone
	default:
		return fmt.Errorf("the listener says %q", d.reason)
	}
}

// transientError marks a failure that a waiting dial retries.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// IsTransient reports whether a dial that waits would try again after err.
func IsTransient(err error) bool { return errors.As(err, new(transientError)) || isShortage(err) }

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", hwio.ErrProtocol, fmt.Sprintf(format, args...))
}

// errorList is like errors.Join, but its text is one line.
type errorList []error

func (l errorList) Unwrap() []error { return l }

func (l errorList) Error() string {
	texts := make([]string, len(l))
	for i, err := range l {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}
