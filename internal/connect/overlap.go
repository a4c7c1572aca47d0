package connect

import (
	"context"
	"sync"
	"time"
)

const (
	// overlapAfter is how long an attempt may hang before another starts beside it.
	overlapAfter = time.Second
	// overlapLife is how long each of those has to win.
	overlapLife = 2 * time.Second
)

// overlap runs try, and more of it while that hangs. An attempt that has an answer
// calls win, which is true for only one and ends the others. The result is that one's,
// or the first's if it ends before any has won.
func overlap(ctx context.Context, try func(ctx context.Context, win func() bool) error) (err error) {
	var attempts sync.WaitGroup
	var winner sync.Once
	race, decide := context.WithCancel(context.Background())
	defer decide()
	for n := 0; ; n++ {
		attempts.Go(func() {
			attempt, cancel := context.WithCancel(ctx)
			defer cancel()
			life, expire := context.WithCancel(race)
			defer expire()
			if n > 0 { // the first stays for a slow path, and the rest do not pile up
				defer time.AfterFunc(overlapLife, expire).Stop()
			}
			spare, won := context.AfterFunc(life, cancel), false
			win := func() bool {
				if spare() {
					winner.Do(func() { won = true })
					decide()
				}
				if !won {
					cancel()
				}
				return won
			}
			if own := try(attempt, win); won || n == 0 && win() {
				err = own
			}
		})
		select {
		case <-race.Done():
			attempts.Wait()
			return err
		case <-time.After(overlapAfter):
		}
	}
}
