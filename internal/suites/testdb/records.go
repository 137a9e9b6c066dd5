package testdb

import (
	"context"
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// RawTopic reads and writes any topic as bytes.
type RawTopic = streambed.Topic[[]byte, []byte]

// Write commits messages in one transaction, or ends the test.
func Write[K, V any](t testing.TB, db *streambed.DB, to streambed.Topic[K, V], messages ...streambed.Message[K, V]) {
	t.Helper()
	expect.OK(t, TryWrite(t, db, to, messages...))
}

// TryWrite commits messages in one transaction.
func TryWrite[K, V any](t testing.TB, db *streambed.DB, to streambed.Topic[K, V], messages ...streambed.Message[K, V]) error {
	return db.Update(t.Context(), func(tx *streambed.Tx) error {
		for _, m := range messages {
			if _, err := to.Write(tx, m); err != nil {
				return err
			}
		}
		return nil
	})
}

// WriteRaw commits entries to a topic's first partition through the engine, so that the
// topic records no codecs and no shapes. It creates the topic if need be.
func WriteRaw(db *streambed.DB, name string, entries ...log.Entry) error {
	e := access.Engine(db)
	topic, err := e.Log().Declare(context.Background(), topiclog.Declaration{Name: name})
	if err != nil {
		return err
	}
	a := topic.NewAppend()
	for _, entry := range entries {
		a.Add(0, &entry)
	}
	a.Seal()
	return e.Store().Commit(context.Background(), a)
}

// Value returns an entry with the key "k".
func Value(s string) log.Entry { return log.Entry{Key: []byte("k"), Value: []byte(s)} }

// Collect returns what an iterator yields before its first error, and that error.
func Collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

// ScanRaw reads a topic's first partition from an offset, up to its end or the first error.
func ScanRaw(db *streambed.DB, name string, from int64) ([]streambed.Record[[]byte, []byte], error) {
	return Collect(RawTopic{Name: name}.Scan(context.Background(), db, streambed.Position{Offset: from}))
}

// ExpectValues ends the test unless a topic's first partition has the values that want
// lists, with a space between them.
func ExpectValues(t testing.TB, db *streambed.DB, name, want string) {
	t.Helper()
	records, err := ScanRaw(db, name, 0)
	expect.OK(t, err)
	var values []string
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	expect.Equal(t, strings.Join(values, " "), want, "the values of topic", name)
}

// ExpectHistory is ExpectValues for the records of a key that follow a version.
func ExpectHistory(t testing.TB, db *streambed.DB, topic streambed.Topic[string, string], key string, after streambed.Version, want string) {
	t.Helper()
	records, err := Collect(topic.HistoryAfter(t.Context(), db, key, after))
	expect.OK(t, err)
	var values []string
	for _, r := range records {
		values = append(values, r.Value)
	}
	expect.Equal(t, strings.Join(values, " "), want, "the history of", key)
}

// Count returns how many offsets lie between the starts and the ends of a topic's partitions.
func Count(t testing.TB, db *streambed.DB, topic string) (n int64) {
	t.Helper()
	info, err := db.DescribeTopic(topic)
	expect.OK(t, err)
	for _, p := range info.Partitions {
		n += p.End - p.Start
	}
	return n
}

// Noise returns bytes that do not compress. The same seed gives the same bytes.
func Noise(seed uint64, size int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(noise) // it never fails
	return noise
}
