package cleaner_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// withTopics runs test beside so many topics with a record each, which are named by number.
func withTopics(t *testing.T, topics int, test func(*fixture, *watchedClock)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		clock := &watchedClock{}
		db := access.Engine(testdb.Open(f, store.Options{FS: f.disk, Clock: clock}))
		f.db = db
		config := log.Config{Compact: true, RetainFor: 20 * time.Hour}
		for i := range topics {
			topic, err := db.Log().Declare(t.Context(), topiclog.Declaration{Name: fmt.Sprint(i), Config: config})
			expect.OK(f, err)
			f.topic = topic
			f.append(0, pair("a", "1"))
		}
		f.create(config)
		<-time.After(time.Hour)
		test(f, clock)
	})
}

// A job reads the clock whenever it looks at a topic, so that counts its work.
func TestIdleTopicsCostNothingWhenAnotherIsWritten(t *testing.T) {
	uses := map[int]int64{}
	for _, idle := range []int{1, 200} {
		withTopics(t, idle, func(f *fixture, clock *watchedClock) {
			before := clock.uses.Load()
			for range 20 {
				f.append(0, pair("a", "1"))
				<-time.After(3 * time.Second)
			}
			uses[idle] = clock.uses.Load() - before
		})
	}
	if uses[200] > uses[1]+100 {
		t.Errorf("by the number of idle topics, the clock was used %v times", uses)
	}
}

func TestSmallDeletedTopicsAreReclaimedTogether(t *testing.T) {
	const topics = 50
	withTopics(t, topics, func(f *fixture, _ *watchedClock) {
		tables := func() int { return f.disk.Count(disktest.Create, disktest.Table) }
		before := tables()
		for i := range topics {
			expect.OK(f, f.db.DeleteTopic(f.Context(), fmt.Sprint(i)))
			<-time.After(60 * time.Millisecond)
		}
		<-time.After(time.Minute)
		if written := tables() - before; written > topics/2 {
			f.Errorf("deleting %d topics wrote %d tables", topics, written)
		}
	})
}
