package streambed_test

import (
	"context"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

type rawTopic = streambed.Topic[[]byte, []byte]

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
	expect.OK(t, err)
	var values []string
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	if got := strings.Join(values, " "); got != want {
		t.Errorf("topic %s holds %q, want %q", name, got, want)
	}
}
