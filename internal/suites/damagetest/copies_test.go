package damagetest

import (
	"bytes"
	"errors"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

var (
	toRelay = streambed.Topic[string, string]{Name: "in"}
	relayed = streambed.Topic[string, string]{Name: "relayed"}
)

// relay writes a value, runs an application that reads back its own output, and returns all that this has read back.
func relay(t *testing.T, db *streambed.DB, to streambed.Topic[string, string], value string) string {
	t.Helper()
	testdb.Write(t, db, to, streambed.Message[string, string]{Key: "k", Value: value})
	topology := streams.New("relay")
	streams.From(topology, toRelay).To(relayed)
	trail := streams.From(topology, relayed).GroupByKey().Reduce("trail", func(a, b string) string { return a + b })
	app, err := streams.Start(t.Context(), db, topology, &streams.Options{OnChange: streams.Reprocess})
	expect.OK(t, err)
	expect.OK(t, app.CatchUp(t.Context()))
	all, _, err := trail.Get(app, "k")
	expect.OK(t, errors.Join(err, app.Close()))
	return all
}

func salvageOf(t *testing.T, disk *disktest.Disk) (*streambed.DB, streambed.SalvageReport) {
	t.Helper()
	report, err := engine.Salvage(t.Context(), testdb.Dir, "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	db, err := testdb.Try(t, "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	return db, report
}

func TestAnApplicationKnowsItsOwnRecordsAfterItsStateIsLost(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.Equal(t, relay(t, db, toRelay, "a"), "a")
	expect.OK(t, errors.Join(testdb.WriteRaw(db, "other", testdb.Value("spoiled")), testdb.WriteRaw(db, "other", testdb.Value("last"))))
	files, err := disk.Files(testdb.Dir)
	expect.OK(t, err)
	wal := largest(files, disktest.WAL)
	files[wal] = bytes.Replace(files[wal], []byte("spoiled"), []byte("SPOILED"), 1)

	saved, report := salvageOf(t, diskWith(t, files))
	expect.Equal(t, report.StateDropped, true)
	expect.Equal(t, relay(t, saved, toRelay, "b"), "ab")
}

func TestNoNewRecordTakesThePlaceOfALostCopy(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.Equal(t, relay(t, db, toRelay, "a"), "a")
	topic, err := access.Engine(db).Log().Topic(relayed.Name)
	expect.OK(t, err)
	commitRaw(t, db, func(w *store.Writer) {
		for _, space := range []keyspace.Space{keyspace.Batches, keyspace.Partitions, keyspace.Offsets} {
			w.DeletePrefix(space.Topic(topic.ID()))
		}
	})
	expect.OK(t, db.Close())

	saved, _ := salvageOf(t, disk)
	expect.OK(t, streams.Reset(t.Context(), saved, "relay"))
	expect.Equal(t, relay(t, saved, relayed, "b"), "ab")
	expect.OK(t, saved.Verify(t.Context()))
}

func TestTheListOfCopiesOutlivesAResetButNotItsTopic(t *testing.T) {
	db := testdb.On(t, disktest.New())
	runs := func() (n int) {
		expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), keyspace.Copies.Key(), func(_, _ []byte) error {
			n++
			return nil
		}))
		return n
	}
	expect.Equal(t, relay(t, db, toRelay, "a"), "a")
	expect.OK(t, streams.Reset(t.Context(), db, "relay"))
	expect.Equal(t, runs(), 1)
	expect.OK(t, db.DeleteTopic(t.Context(), relayed.Name))
	expect.Equal(t, runs(), 0)
	expect.Equal(t, relay(t, db, relayed, "b"), "ab")
}
