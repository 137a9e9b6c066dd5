package streams_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

func TestAnApplicationThatLostItsOffsetsDoesNotRepeatItself(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	start := func(db *streambed.DB, opts *streams.Options) error {
		topology := streams.New("copy")
		streams.From(topology, input).To(output)
		app, err := streams.Start(t.Context(), db, topology, opts)
		if err != nil {
			return err
		}
		return errors.Join(app.CatchUp(t.Context()), app.Close())
	}
	damaged := t.TempDir()
	saved := t.TempDir()
	db, err := streambed.Open(damaged, nil)
	check(err)
	check(db.Update(t.Context(), func(tx *streambed.Tx) error { return input.Append(tx, "a", "1") }))
	check(errors.Join(start(db, nil), db.Close()))
	tables, err := filepath.Glob(filepath.Join(damaged, "*.sst"))
	check(err)
	check(os.Remove(tables[len(tables)-1])) // all but the batches

	report, err := streambed.Salvage(t.Context(), damaged, saved)
	check(err)
	if !report.StateDropped {
		t.Fatalf("the report is %+v", report)
	}
	db, err = streambed.Open(saved, nil)
	check(err)
	defer db.Close()
	refused(t, start(db, nil), streambed.ErrInvalid, "salvaged")
	check(start(db, &streams.Options{OnChange: streams.Reprocess}))
	check(start(db, nil))
}
