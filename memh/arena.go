package memh

import (
	"os"
	"slices"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
)

const (
	// arenaBytes is how much address space the process sets aside for allocated
	// regions: 16 TiB, or 256 MiB with 32-bit addresses. It costs no memory.
	arenaBytes = 1 << (28 + 16*(strconv.IntSize/64))
	// minArenaBytes is the least that is worth having, where addresses are rationed.
	minArenaBytes = 16 << 20
	// hugePage is the size, in bytes, from which huge pages are worth asking for.
	hugePage = 2 << 20
)

// arena hands out its addresses in order, so a closed region's come up again only
// when all the others have had their turn. Nothing else can be mapped there, so a slice
// that is in the arena and in no open plot is known to be stale, with no record kept.
type arena struct {
	// These never change.
	pages  []byte
	bounds span

	// plots is in order of address. It is read without a lock, and replaced under mu.
	plots atomic.Pointer[[]*plot]

	mu   sync.Mutex
	next int // the offset from which to look for room
}

// plot is the part of an arena that one region has.
type plot struct {
	arena      *arena
	start, end int // offsets
	closing    atomic.Bool
	owner      atomic.Pointer[scope] // nil until its table has it
}

var (
	// processArena is nil if the system has no addresses to spare.
	processArena = sync.OnceValue(func() *arena { return newArena(arenaBytes) })
	// usedArena is the process's arena, once a program may have a slice of it.
	usedArena atomic.Pointer[arena]
)

func inArena(buf []byte) bool {
	a := usedArena.Load()
	return a != nil && a.has(buf)
}

func newArena(size int) *arena {
	pages, _, err := reserve(size)
	for err != nil && size > minArenaBytes {
		size /= 2
		if _, release, refused := reserve(size); refused == nil {
			// Addresses are rationed, so most of them must be left for the program.
			_ = release()
			pages, _, err = reserve(size / 4)
		}
	}
	if err != nil {
		return nil
	}
	a := &arena{pages: pages, bounds: spanOf(pages)}
	a.plots.Store(new([]*plot))
	return a
}

// claim returns a plot of at least n bytes, or nil if there is no room.
func (a *arena) claim(n int) *plot {
	if a == nil || n > len(a.pages) {
		return nil
	}
	page := os.Getpagesize()
	n, alignment := (n+page-1)&-page, page
	if n >= hugePage {
		alignment = hugePage
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	plots := *a.plots.Load()
	for _, start := range [...]int{a.next, 0} {
		for i := firstEndingAfter(plots, start); ; i++ {
			start += int(-(a.bounds.start + uintptr(start)) & uintptr(alignment-1))
			if start+n > len(a.pages) {
				break
			}
			if i == len(plots) || start+n <= plots[i].start {
				p := &plot{arena: a, start: start, end: start + n}
				a.plots.Store(new(slices.Concat(plots[:i], []*plot{p}, plots[i:])))
				a.next = p.end
				return p
			}
			start = plots[i].end
		}
	}
	return nil
}

func firstEndingAfter(plots []*plot, offset int) int {
	return sort.Search(len(plots), func(i int) bool { return plots[i].end > offset })
}

// stale reports whether buf starts in the arena, but not in an open plot.
func (a *arena) stale(buf []byte) bool {
	if !a.has(buf) {
		return false
	}
	p := a.plotOf(buf)
	return p == nil || p.closing.Load()
}

// has reports whether buf starts in the arena.
func (a *arena) has(buf []byte) bool {
	return spanOf(buf).start-a.bounds.start < uintptr(len(a.pages)) && len(buf) > 0
}

// plotOf returns the plot in which buf starts, or nil. The arena has buf.
func (a *arena) plotOf(buf []byte) *plot {
	offset, plots := int(spanOf(buf).start-a.bounds.start), *a.plots.Load()
	if i := firstEndingAfter(plots, offset); i < len(plots) && plots[i].start <= offset {
		return plots[i]
	}
	return nil
}

func (p *plot) bytes() []byte { return p.arena.pages[p.start:p.end:p.end] }

// free gives back the plot's memory, and keeps its addresses.
func (p *plot) free() error {
	a := p.arena
	p.closing.Store(true)
	if err := vacate(p.bytes()); err != nil { // which is slow for many pages, so has no lock
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	plots := *a.plots.Load()
	i := firstEndingAfter(plots, p.start)
	a.plots.Store(new(slices.Concat(plots[:i], plots[i+1:])))

	// The kernel frees only the page tables that lie wholly within one call's range.
	from, to := 0, len(a.pages)
	if i > 0 {
		from = plots[i-1].end
	}
	if i+1 < len(plots) {
		to = plots[i+1].start
	}
	return dropPageTables(a.pages[from:to])
}
