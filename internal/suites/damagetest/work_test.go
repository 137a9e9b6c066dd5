package damagetest

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
)

func TestASalvageThatDoubtsAWorkGroupRepeatsRecordsAndSaysSo(t *testing.T) {
	jobs := streambed.Topic[string, string]{Name: "jobs"}
	disk := disktest.New()
	db := testdb.Open(t, store.Options{FS: disk, Clock: stillClock{}})
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		return errors.Join(jobs.Append(tx, "a", "fails"), jobs.Append(tx, "b", "done"))
	}))
	work := func(db *streambed.DB) (calls []string) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		err := consumer.Work(ctx, db, jobs, "g", func(_ context.Context, _ *streambed.Tx, r streambed.Record[string, string]) error {
			calls = append(calls, r.Value)
			if r.Value == "fails" {
				return errors.New("not yet")
			}
			stop()
			return nil
		}, &consumer.WorkOptions{Concurrency: 1})
		expect.Error(t, err, context.Canceled)
		return calls
	}
	expect.Equal(t, work(db), []string{"fails", "done"})
	for _, v := range []string{"damaged", "sound"} {
		expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value(v)))
	}
	files, err := disk.Files("/db")
	expect.OK(t, err)
	wal := largest(files, disktest.WAL)
	files[wal] = bytes.Replace(files[wal], []byte("damaged"), []byte("DAMAGED"), 1)

	disk = diskWith(t, files)
	report, err := engine.Salvage(t.Context(), "/db", "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	if !report.WorkRepeats {
		t.Fatalf("the report does not say that work is repeated: %+v", report)
	}
	saved, err := testdb.Try(t, "/saved", store.Options{FS: disk, Clock: stillClock{}})
	expect.OK(t, err)
	expect.Equal(t, work(saved), []string{"fails", "done"})
}
