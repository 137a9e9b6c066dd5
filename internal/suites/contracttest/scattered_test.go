package contracttest

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

var scattered = streambed.Topic[string, string]{
	Name: "scattered", Config: streambed.TopicConfig{Partitions: 3, Compact: true, RetainTombstonesFor: time.Hour},
}

// scatteredTable returns the rows that an application has of that topic.
func scatteredTable(t *testing.T, db *streambed.DB, name string) map[string]string {
	topology := streams.New(name)
	table := streams.Table(topology, scattered)
	app, err := streams.Start(t.Context(), db, topology, nil)
	expect.OK(t, err)
	expect.OK(t, app.CatchUp(t.Context()))
	rows := map[string]string{}
	for row, err := range table.All(app) {
		expect.OK(t, err)
		rows[row.Key] = row.Value
	}
	expect.OK(t, app.Close())
	return rows
}

// Each commit has keys in several partitions, with times that say nothing of their order.
func TestTablesAndCompactionAgreeOnAKeysLatestRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	clock := streambedtest.NewClock(time.Unix(1e9, 0))
	db := testdb.Healthy(t, store.Options{FS: disktest.New(), Clock: clock})
	anywhere := scattered
	anywhere.Partitioner = func(_ []byte, n int) int { return random.IntN(n) }
	want := map[string]string{}
	for commit := range 20 {
		var messages []streambed.Message[string, string]
		for i := range 12 {
			m := streambed.Message[string, string]{
				Key: fmt.Sprint(random.IntN(6)), Tombstone: random.IntN(3) == 0,
				Time: clock.Now().Add(-time.Duration(random.IntN(100)) * time.Second),
			}
			delete(want, m.Key)
			if !m.Tombstone {
				m.Value = fmt.Sprint(commit, ".", i)
				want[m.Key] = m.Value
			}
			messages = append(messages, m)
		}
		testdb.Write(t, db, anywhere, messages...)
		expect.Equal(t, scatteredTable(t, db, "old"), want, "the table that follows the topic")
		for range random.IntN(3) {
			clock.Advance(2 * time.Hour)
			expect.OK(t, db.Compact(t.Context(), scattered.Name))
		}
		expect.Equal(t, scatteredTable(t, db, "new"), want, "a table that is built after compaction")
		expect.OK(t, streams.Reset(t.Context(), db, "new"))
	}
}

func TestANewTableTakesTheLatestRecordOfAPartlyCompactedTopic(t *testing.T) {
	db := testdb.Healthy(t, store.Options{FS: disktest.New()})
	access.Engine(db).Cleaner().Stop()
	for index, value := range []string{"old", "new"} {
		to := scattered
		to.Partitioner = func([]byte, int) int { return index }
		testdb.Write(t, db, to, streambed.Message[string, string]{Key: "k", Value: value})
	}
	topic, err := access.Engine(db).Log().Topic(scattered.Name)
	expect.OK(t, err)
	topic.SetApplied(1, 1) // as when the cleaner has come to only one partition
	expect.Equal(t, scatteredTable(t, db, "new"), map[string]string{"k": "new"})
}
