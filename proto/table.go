package proto

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Table says how a message of each size moves. It is shared, and never changes.
type Table struct {
	Rows     []Row // in order, from size 0 to math.MaxInt
	Excluded []Exclusion
}

// Row is the choice for the sizes from Min to Max, inclusive. An empty message
// has nothing to read or to stage, so its rendezvous is a put of no bytes.
type Row struct {
	Min, Max int
	Scheme   Scheme
	// Fallback moves the payload if the receiver answers with an RTR.
	Fallback Scheme
	Lanes    []LaneRole
}

// LaneRole is one lane's part in a [Row].
type LaneRole struct {
	Index     int
	Transport string
	Share     float64 // of the bytes, from 0 to 1
	// Flush says that the lane is flushed before any ATP leaves. Without it, the
	// lane's ATP is fenced behind its data.
	Flush bool
	// ATP says that the lane carries one.
	ATP bool
}

// Exclusion says why a scheme can carry no size at all.
type Exclusion struct {
	Scheme Scheme
	Reason string
}

// Lookup returns the row for a message of size bytes.
func (t *Table) Lookup(size int) *Row {
	i := 0
	for size > t.Rows[i].Max {
		i++
	}
	return &t.Rows[i]
}

// EagerLimit returns the largest eager size, or -1 if there is none. Every
// smaller size is eager too.
func (t *Table) EagerLimit() int {
	limit := -1
	for i := 0; t.Rows[i].Scheme == Eager; i++ {
		limit = t.Rows[i].Max
	}
	return limit
}

// String lays the table out for people, one line for each row and exclusion.
func (t *Table) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "bytes\tscheme\tafter RTR\tlanes")
	for _, r := range t.Rows {
		lanes := make([]string, len(r.Lanes))
		for i, l := range r.Lanes {
			lanes[i] = l.String()
		}
		end := ""
		if r.Max < math.MaxInt {
			end = strconv.Itoa(r.Max)
		}
		fmt.Fprintf(w, "%d..%s\t%v\t%v\t%s\n", r.Min, end, r.Scheme, r.Fallback, strings.Join(lanes, ", "))
	}
	_ = w.Flush() // a Builder cannot fail
	for _, e := range t.Excluded {
		fmt.Fprintf(&text, "no %v: %s\n", e.Scheme, e.Reason)
	}
	return text.String()
}

// String describes the role, as in "1:tcp 50% fenced ATP".
func (l LaneRole) String() string {
	text := fmt.Sprintf("%d:%s %.0f%%", l.Index, l.Transport, 100*l.Share)
	switch {
	case l.Flush && l.ATP:
		return text + " flush+ATP"
	case l.Flush:
		return text + " flush"
	case l.ATP && l.Share > 0:
		return text + " fenced ATP"
	case l.ATP:
		return text + " ATP"
	default:
		return text
	}
}
