package streams_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

func TestAnApplicationThatLostItsOffsetsDoesNotRepeatItself(t *testing.T) {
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
	expect.OK(t, err)
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return input.Append(tx, "a", "1") }))
	expect.OK(t, errors.Join(start(db, nil), db.Close()))
	tables, err := filepath.Glob(filepath.Join(damaged, "*.sst"))
	expect.OK(t, err)
	expect.OK(t, os.Remove(tables[len(tables)-1])) // all but the batches

	report, err := streambed.Salvage(t.Context(), damaged, saved)
	expect.OK(t, err)
	if !report.StateDropped {
		t.Fatalf("the report is %+v", report)
	}
	db, err = streambed.Open(saved, nil)
	expect.OK(t, err)
	defer db.Close()
	expect.Error(t, start(db, nil), streambed.ErrInvalid, "salvaged")
	expect.OK(t, start(db, &streams.Options{OnChange: streams.Reprocess}))
	expect.OK(t, start(db, nil))
}
