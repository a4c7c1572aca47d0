package group

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/group/internal/membership"
	"github.com/tagwire/tagwire/internal/printable"
)

// ErrMismatch means that the ranks did not make the same call, or that one made a bad call.
var ErrMismatch = errors.New("the ranks' calls do not match")

// RankError says that a group has failed for want of a rank. It matches
// tagwire.ErrPeerLost, or tagwire.ErrPeerClosed if that rank had closed the group.
//
// A rank that was stopped, and that the others have given up for lost, is told its own number.
type RankError struct {
	Rank int // in the group that failed

	closed bool
	reason string
}

func (e *RankError) Error() string {
	if e.closed {
		return fmt.Sprintf("rank %d has closed the group", e.Rank)
	}
	return fmt.Sprintf("rank %d is lost: %s", e.Rank, e.reason)
}

func (e *RankError) Unwrap() error {
	if e.closed {
		return tagwire.ErrPeerClosed
	}
	return tagwire.ErrPeerLost
}

// gaveUpError is the failure of a group in which some rank's context ended.
type gaveUpError struct {
	rank    int
	reason  string
	missing []int // the ranks that had not entered the collective, if any are known
}

func (e *gaveUpError) Error() string {
	return fmt.Sprintf("rank %d gave up%s: %s", e.rank, waitingFor(e.missing), e.reason)
}

// errExcluded is why a node stops when the others have logged its death.
var errExcluded = errors.New("the other ranks have given this one up")

// failureOf returns the error that a view's failure stands for.
func failureOf(e membership.Entry, missing []int) error {
	text := printable.Of(e.Text)
	switch e.Kind {
	case membership.Mismatch:
		return fmt.Errorf("%w: %s", ErrMismatch, text)
	case membership.GaveUp:
		return &gaveUpError{e.Rank, text, missing}
	default:
		return &RankError{e.Rank, e.Kind == membership.Closed, text}
	}
}

func waitingFor(ranks []int) string {
	if len(ranks) == 0 {
		return ""
	}
	return " waiting for " + nameRanks(ranks)
}

// nameRanks writes ascending ranks as "rank 3" or "ranks 1, 4-7".
func nameRanks(ranks []int) string {
	const maxRuns = 32
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	var runs []string
	for len(ranks) > 0 && len(runs) < maxRuns {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+n {
			n++
		}
		if n < 3 {
			runs, ranks = append(runs, strconv.Itoa(ranks[0])), ranks[1:]
		} else {
			runs, ranks = append(runs, fmt.Sprintf("%d-%d", ranks[0], ranks[n-1])), ranks[n:]
		}
	}
	if len(ranks) > 0 {
		runs = append(runs, fmt.Sprintf("and %d more", len(ranks)))
	}
	return "ranks " + strings.Join(runs, ", ")
}
