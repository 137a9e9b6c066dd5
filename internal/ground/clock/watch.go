package clock

import (
	"sync"
	"time"
)

// watchEvery is how long a step of the system clock can go unnoticed in an idle database.
const watchEvery = 30 * time.Second

// Watch reads the system clock now and then, since nothing announces a step. It calls stepped
// after the steady time has followed one, so that timers, which run on monotonic time, can be
// set again. Once stop has returned, it makes no more calls. For another clock it does nothing.
func (t *Tracker) Watch(stepped func()) (stop func()) {
	if t.system == nil {
		return func() {}
	}
	var watcher sync.WaitGroup
	stopped := make(chan struct{})
	known := t.Steps()
	watcher.Go(func() {
		ticks := time.Tick(watchEvery)
		for {
			select {
			case <-stopped:
				return
			case <-ticks:
			}
			if _, steps := t.Now(); steps != known {
				known = steps
				stepped()
			}
		}
	})
	return func() {
		close(stopped)
		watcher.Wait()
	}
}

// AfterFunc sets a timer on the clock.
func (t *Tracker) AfterFunc(d time.Duration, f func()) (stop func()) { return t.clock.AfterFunc(d, f) }
