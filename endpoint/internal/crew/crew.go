// Package crew runs long copies outside any turn, on as many cores as they can use.
package crew

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tagwire/tagwire/internal/fifo"
)

const (
	// linger is how long a member waits for another task before it leaves. It
	// outlasts the gap between two blocking calls, since starting a goroutine on an
	// idle core takes as long as copying a megabyte.
	linger = 50 * time.Microsecond
	// tasksPerYield is how many tasks a member runs before other goroutines may.
	tasksPerYield = 8
)

// Task is a brief piece of work.
type Task interface {
	// Run is called once, on any goroutine.
	Run()
}

// Crew is a bounded set of goroutines, which exist only while there is work. It
// is safe from any goroutine.
type Crew struct {
	size       int
	goroutines sync.WaitGroup
	waiting    atomic.Bool // tasks is not empty

	mu      sync.Mutex
	tasks   fifo.Queue[Task]
	members int // goroutines, and callers in Help
}

// New returns a crew of up to size members.
func New(size int) *Crew { return &Crew{size: size} }

// Add queues the task of link, and borrows link until that runs.
func (c *Crew) Add(link *fifo.Link[Task]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tasks.Push(link)
	c.waiting.Store(true)
	c.recruit()
}

// recruit needs c.mu.
func (c *Crew) recruit() {
	if c.members < min(c.size, c.tasks.Len()) {
		c.members++
		c.goroutines.Go(c.serve)
	}
}

func (c *Crew) serve() { c.work(new(atomic.Bool), false) }

// Join makes the caller a member, ahead of adding tasks, so that no goroutine is
// started in its place. It must then call Help.
func (c *Crew) Join() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members++
}

// Help runs tasks until done is set or none comes, and then leaves the crew.
func (c *Crew) Help(done *atomic.Bool) { c.work(done, true) }

// Wait returns once the goroutines have gone. No task may be added meanwhile.
func (c *Crew) Wait() { c.goroutines.Wait() }

func (c *Crew) work(done *atomic.Bool, guest bool) {
	for ran := 1; c.await(done); ran++ {
		if task := c.take(guest); task != nil {
			task.Run()
		}
		if ran%tasksPerYield == 0 {
			runtime.Gosched()
		}
		if !guest && c.retire() {
			return
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members--
	c.recruit()
}

// retire takes a goroutine out of a crew that callers have made too large.
func (c *Crew) retire() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	surplus := c.members > c.size
	if surplus {
		c.members--
	}
	return surplus
}

// await reports whether there is a task to go for.
func (c *Crew) await(done *atomic.Bool) bool {
	for start := (time.Time{}); !done.Load(); runtime.Gosched() {
		switch {
		case c.waiting.Load():
			return true
		case c.size == 1:
			return false
		case start.IsZero():
			start = time.Now()
		case time.Since(start) > linger:
			return false
		}
	}
	return false
}

// take returns a task, or nil. A guest takes the newest: members then meet in the
// middle of a copy, and one that is repeated finds each half in the same cache.
func (c *Crew) take(guest bool) Task {
	c.mu.Lock()
	defer c.mu.Unlock()
	link := c.tasks.Front()
	if link == nil {
		return nil
	}
	if guest {
		link = c.tasks.Back()
	}
	c.tasks.Remove(link)
	c.waiting.Store(c.tasks.Len() > 0)
	return link.Item
}
