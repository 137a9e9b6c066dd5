package streambed_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

type rawTopic = streambed.Topic[[]byte, []byte]

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantErr checks an error's kind, and that its text has the given parts.
func wantErr(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q does not mention %q", err, part)
		}
	}
}

func openOn(t *testing.T, disk *disktest.Disk) *streambed.DB {
	t.Helper()
	e, err := engine.Open("/db", store.Options{FS: disk})
	must(t, err)
	t.Cleanup(func() { e.Close() })
	return (*streambed.DB)(e)
}

// write commits records to a topic's first partition, below the producer.
func write(db *streambed.DB, name string, records ...log.Entry) error {
	e := access.Engine(db)
	topic, err := e.Log().Declare(context.Background(), topiclog.Declaration{Name: name})
	if err != nil {
		return err
	}
	a := topic.NewAppend()
	for _, r := range records {
		a.Add(0, &r)
	}
	a.Seal()
	return e.Store().Commit(context.Background(), a)
}

func value(s string) log.Entry { return log.Entry{Key: []byte("k"), Value: []byte(s)} }

func scan(db *streambed.DB, name string, from int64) (records []streambed.Record[[]byte, []byte], _ error) {
	for r, err := range (rawTopic{Name: name}).Scan(context.Background(), db, streambed.Position{Offset: from}) {
		if err != nil {
			return records, err
		}
		records = append(records, r)
	}
	return records, nil
}

func wantValues(t *testing.T, db *streambed.DB, name, want string) {
	t.Helper()
	records, err := scan(db, name, 0)
	must(t, err)
	var values []string
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	if got := strings.Join(values, " "); got != want {
		t.Errorf("topic %s holds %q, want %q", name, got, want)
	}
}
