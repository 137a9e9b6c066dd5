package lifetest

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

func set(t *testing.T, db *streambed.DB, key []byte) {
	expect.OK(t, access.Engine(db).Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, []byte("?")) }}))
}

// Each case fails at another stage of Open.
func TestAFailedOpenLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		key   []byte // is set to nonsense
		files string // or these are filled with it
		want  error
	}{
		"format":   {files: "STREAMBED", want: streambed.ErrCorrupt},
		"manifest": {files: "MANIFEST-*", want: streambed.ErrCorrupt},
		"tables":   {files: "*.sst", want: streambed.ErrCorrupt},
		"topic":    {key: keyspace.Topics.Topic(99), want: streambed.ErrCorrupt},
		"offset":   {key: keyspace.Offsets.Partition(99, 0), want: streambed.ErrCorrupt},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, dir string) {
				db, err := streambed.Open(dir, nil)
				expect.OK(t, err)
				wantErr(t, "a second Open", second(streambed.Open(dir, nil)), streambed.ErrInUse)
				expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
				var files []string
				if c.key != nil {
					set(t, db, c.key)
				}
				expect.OK(t, db.Close())
				if c.files != "" {
					files, _ = filepath.Glob(filepath.Join(dir, c.files))
				}
				for _, file := range files {
					expect.OK(t, os.WriteFile(file, []byte("nonsense, but enough of it to be read as a record"), 0o600))
				}
				for range 2 { // the first must not keep the lock
					wantErr(t, "Open", second(streambed.Open(dir, nil)), c.want)
				}
			})
		})
	}
}

func TestAFailedApplicationLeavesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		start := func(g *streams.Topology) error { return second(streams.Start(t.Context(), w.db, g, nil)) }
		wantErr(t, "a name in use", start(small("app")), streambed.ErrInUse)

		set(t, w.db, append(keyspace.Apps.Key(), "damaged"...))
		for range 2 { // the first must not keep the name
			wantErr(t, "a damaged description", start(small("damaged")), streambed.ErrCorrupt)
		}

		misfit := streams.New("other")
		streams.From(misfit, topic{Name: events.Name, Config: streambed.TopicConfig{Partitions: 9}}).To(scratch)
		wantErr(t, "a topic that does not fit", start(misfit), streambed.ErrInvalid)

		failing := streams.New("other")
		errStep := errors.New("no")
		streams.From(failing, events).ForEach(func(_, _ string) error { return errStep })
		app, err := streams.Start(t.Context(), w.db, failing, nil)
		expect.OK(t, err)
		<-app.Done()
		wantErr(t, "a step that fails", app.Err(), errStep)
		expect.OK(t, start(small("other")))
	})
}
