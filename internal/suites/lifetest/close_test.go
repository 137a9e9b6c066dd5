package lifetest

import (
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

var seeds = flag.Int("seeds", 4, "how many times Close races with the other calls")

func TestCloseRacesWithEveryCall(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inBubble(t, func(t *testing.T, dir string) {
				path := filepath.Join(dir, "db")
				db, err := streambed.Open(path, &streambed.Options{Durability: streambed.Durability(seed % 2)})
				expect.OK(t, err)
				w := populate(t, db, dir)
				if runtime.GOOS == "linux" && len(openFiles(dir)) == 0 {
					t.Fatal("the check for open files sees none")
				}
				race(t, w, rand.New(rand.NewPCG(seed, 0)))

				db, err = streambed.Open(path, nil)
				expect.OK(t, err)
				defer db.Close()
				expect.OK(t, db.Verify(t.Context()))
			})
		})
	}
}

// race repeats each call until it fails, and closes the database after some of them.
func race(t *testing.T, w *world, random *rand.Rand) {
	var running sync.WaitGroup
	succeeded := make(chan struct{})
	closing := make(chan struct{})
	for _, i := range random.Perm(len(allCalls)) {
		c := allCalls[i]
		running.Go(func() {
			err := c.do(t.Context(), w)
			for ; err == nil; err = c.do(t.Context(), w) {
				select {
				case succeeded <- struct{}{}:
				case <-closing:
					runtime.Gosched()
				}
			}
			wantErr(t, c.name, err, streambed.ErrClosed)
			select {
			case <-closing:
			default:
				t.Errorf("%s failed before Close: %v", c.name, err)
			}
		})
	}
	for range random.IntN(4 * len(allCalls)) {
		<-succeeded
	}
	close(closing)
	for _, closer := range []func() error{w.producer.Close, w.reader.Close, w.waiter.Close, w.app.Close, w.db.Close} {
		if random.IntN(2) == 0 {
			running.Go(func() { wantErr(t, "a second Close", closer(), nil) })
		}
	}
	wantErr(t, "Close", w.db.Close(), nil)
	running.Wait()
}

func TestEveryCallAfterClose(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		expect.OK(t, w.db.Close())
		<-w.app.Done()
		for _, c := range allCalls {
			wantErr(t, c.name, c.do(t.Context(), w), streambed.ErrClosed)
		}
		for _, closer := range []func() error{w.producer.Close, w.reader.Close, w.app.Close, w.db.Close} {
			expect.OK(t, closer())
		}
	})
}

func TestCloseFromInsideACall(t *testing.T) {
	for name, do := range map[string]func(t *testing.T, w *world, closeDB func()) error{
		"Scan": func(t *testing.T, w *world, closeDB func()) error {
			return interrupt(events.Scan(t.Context(), w.db, streambed.Position{}), closeDB)
		},
		"History": func(t *testing.T, w *world, closeDB func()) error {
			return interrupt(events.History(t.Context(), w.db, "k"), closeDB)
		},
		"All": func(_ *testing.T, w *world, closeDB func()) error { return interrupt(w.counts.All(w.app), closeDB) },
		"a paused iterator": func(_ *testing.T, w *world, closeDB func()) (err error) {
			next, stop := iter.Pull2(w.store.All(w.app))
			defer stop()
			for more := true; more && err == nil; closeDB() {
				_, err, more = next()
			}
			return err
		},
		"View": func(_ *testing.T, w *world, closeDB func()) error {
			return w.app.View(func(v *streams.View) error {
				closeDB()
				return third(w.counts.Get(v, "k"))
			})
		},
		"Update": func(t *testing.T, w *world, closeDB func()) error {
			return w.db.Update(t.Context(), func(tx *streambed.Tx) error {
				defer closeDB()
				return events.Append(tx, "k", "v")
			})
		},
		"ConfigureTopic": func(t *testing.T, w *world, closeDB func()) error {
			return w.db.ConfigureTopic(t.Context(), quiet.Name, func(c *streambed.TopicConfig) {
				c.Partitions++
				closeDB()
			})
		},
		"OnAssigned": func(t *testing.T, w *world, closeDB func()) error {
			c, err := consumer.New(w.db, events, &consumer.Options{Group: "g", OnAssigned: func(string, []int) { closeDB() }})
			expect.OK(t, err)
			return second(c.Poll(t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				wantErr(t, name, do(t, w, func() { expect.OK(t, w.db.Close()) }), streambed.ErrClosed)
			})
		})
	}
}
