package streambed_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

type bytesRecord = streambed.Record[[]byte, []byte]

func wordsTopic(name string, partitions int) streambed.Topic[string, string] {
	return streambed.Topic[string, string]{Name: name, Config: streambed.TopicConfig{Partitions: partitions}}
}

// commitWords writes each word as a key and its value, in one transaction.
func commitWords(t *testing.T, db *streambed.DB, topic streambed.Topic[string, string], words ...string) {
	t.Helper()
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) (err error) {
		for _, word := range words {
			err = errors.Join(err, topic.Append(tx, word, word))
		}
		return err
	}))
}

func readAfter(t *testing.T, db *streambed.DB, after streambed.Seq, topics ...string) []bytesRecord {
	t.Helper()
	records, err := testdb.Collect(db.ReadAll(t.Context(), after, topics...))
	expect.OK(t, err)
	return records
}

func wordsOf(records []bytesRecord) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

// inBackground runs a loop on another goroutine. What the returned function gives is the values
// and the kinds of error that have come since it was last called. It needs a synctest bubble.
func inBackground(loop iter.Seq2[bytesRecord, error]) func() []string {
	arrived := make(chan string, 100)
	go func() {
		for r, err := range loop {
			switch {
			case err == nil:
				arrived <- string(r.Value)
			case errors.Is(err, streambed.ErrTrimmed):
				arrived <- "trimmed"
			case errors.Is(err, streambed.ErrNotFound):
				arrived <- "not found"
			case errors.Is(err, streambed.ErrClosed):
				arrived <- "closed"
			default:
				arrived <- err.Error()
			}
		}
	}()
	return func() (news []string) {
		synctest.Wait()
		for len(arrived) > 0 {
			news = append(news, <-arrived)
		}
		return news
	}
}

func TestAProducersRecordsKeepTheOrderOfItsCalls(t *testing.T) {
	db := streambedtest.Open(t)
	p, err := producer.New(db, wordsTopic("words", 7), nil)
	expect.OK(t, err)
	var want []string
	for i := range 30_000 {
		want = append(want, fmt.Sprint("word ", i))
		_, err := p.Enqueue(t.Context(), streambed.Message[string, string]{Key: want[i], Value: want[i]})
		expect.OK(t, err)
	}
	expect.OK(t, p.Close())
	records := readAfter(t, db, streambed.Seq{})
	expect.Equal(t, wordsOf(records), want)
	expect.Equal(t, wordsOf(readAfter(t, db, records[12_344].Seq, "words", "words")), want[12_345:])
}

func TestReadAllEndsAtTheCommitBeforeItBegan(t *testing.T) {
	db := streambedtest.Open(t)
	words := wordsTopic("words", 3)
	commitWords(t, db, words, "a", "b", "c")
	var got []bytesRecord
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
		expect.OK(t, err)
		got = append(got, r)
		commitWords(t, db, words, "later")
	}
	expect.Equal(t, wordsOf(got), []string{"a", "b", "c"})

	_, err := testdb.Collect(db.ReadAll(t.Context(), streambed.Seq{}, "words", "wrods"))
	expect.Error(t, err, streambed.ErrNotFound, "wrods")
	_, err = testdb.Collect(db.Follow(t.Context(), streambed.Seq{}, "no name"))
	expect.Error(t, err, streambed.ErrInvalid, "not a topic name")
	_, err = testdb.Collect((*streambed.DB)(nil).ReadAll(t.Context(), streambed.Seq{}))
	expect.Error(t, err, streambed.ErrInvalid)
}

func TestFollowWaitsForRecordsTopicsAndPartitions(t *testing.T) {
	for _, names := range [][]string{nil, {"early", "late"}} {
		synctest.Test(t, func(t *testing.T) {
			db := streambedtest.Open(t)
			early := wordsTopic("early", 1)
			commitWords(t, db, early, "a")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			cancelled := inBackground(db.Follow(ctx, streambed.Seq{}, names...))
			news := inBackground(db.Follow(t.Context(), streambed.Seq{}, names...))
			expect.Equal(t, news(), []string{"a"})
			cancel()
			expect.Equal(t, cancelled(), []string{"a", "context canceled"})

			expect.OK(t, db.AddPartitions(t.Context(), "early", 9))
			commitWords(t, db, wordsTopic("late", 4), "b", "c", "d")
			commitWords(t, db, early, "e", "f", "g")
			expect.Equal(t, news(), []string{"b", "c", "d", "e", "f", "g"})
			expect.OK(t, db.Close())
			expect.Equal(t, news(), []string{"closed"})
		})
	}
}

func TestFollowAndADeletedTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		words := wordsTopic("words", 2)
		commitWords(t, db, words, "a")
		named := inBackground(db.Follow(t.Context(), streambed.Seq{}, "words"))
		every := inBackground(db.Follow(t.Context(), streambed.Seq{}))
		expect.Equal(t, every(), []string{"a"})
		expect.OK(t, db.DeleteTopic(t.Context(), "words"))
		commitWords(t, db, words, "b")
		expect.Equal(t, named(), []string{"a", "not found"})
		expect.Equal(t, every(), []string{"b"})
	})
}

func TestALoopThatIsOvertakenIsToldAndMayGoOn(t *testing.T) {
	removals := map[string]func(*streambed.DB) error{
		"trim":   func(db *streambed.DB) error { return db.Trim(t.Context(), "lost", streambed.Position{Offset: 1}) },
		"delete": func(db *streambed.DB) error { return db.DeleteTopic(t.Context(), "lost") },
	}
	for name, remove := range removals {
		db := streambedtest.Open(t)
		commitWords(t, db, wordsTopic("kept", 1), "a")
		commitWords(t, db, wordsTopic("lost", 1), "b")
		commitWords(t, db, wordsTopic("kept", 1), "c")
		var got []string
		var first streambed.Seq
		for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
			if got = append(got, string(r.Value)); err != nil {
				expect.Error(t, err, streambed.ErrTrimmed, "lost")
			} else if len(got) == 1 {
				first = r.Seq
				expect.OK(t, remove(db))
			}
		}
		expect.Equal(t, got, []string{"a", "", "c"}, name)

		_, err := testdb.Collect(db.ReadAll(t.Context(), first))
		expect.Error(t, err, streambed.ErrTrimmed, "lost", "zero Seq")
		expect.Equal(t, wordsOf(readAfter(t, db, first, "kept")), []string{"c"}, name)
		left := readAfter(t, db, streambed.Seq{})
		expect.Equal(t, wordsOf(left), []string{"a", "c"}, name)
		expect.Equal(t, len(readAfter(t, db, left[1].Seq)), 0, name)
	}
}

func TestLatestSeqEndsARebuild(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	latest := func() streambed.Seq {
		seq, err := db.LatestSeq()
		expect.OK(t, err)
		return seq
	}
	expect.Equal(t, latest(), streambed.Seq{})
	commitWords(t, db, wordsTopic("kept", 1), "a")
	commitWords(t, db, wordsTopic("gone", 1), "b")
	expect.OK(t, db.DeleteTopic(t.Context(), "gone"))
	_, err := testdb.Collect(db.ReadAll(t.Context(), readAfter(t, db, streambed.Seq{})[0].Seq))
	expect.Error(t, err, streambed.ErrTrimmed)

	for _, word := range []string{"c", "d"} {
		beforeRestart := latest()
		expect.OK(t, db.Close())
		db = testdb.On(t, disk)
		expect.Equal(t, latest(), beforeRestart)
		expect.Equal(t, len(readAfter(t, db, beforeRestart)), 0)
		commitWords(t, db, wordsTopic("kept", 1), word)
		expect.Equal(t, wordsOf(readAfter(t, db, beforeRestart)), []string{word})
	}
}

func TestTheDeletionOfATopicThatWasReadWholeIsNoLoss(t *testing.T) {
	db := streambedtest.Open(t)
	commitWords(t, db, wordsTopic("kept", 1), "a")
	commitWords(t, db, wordsTopic("emptied", 1), "b")
	commitWords(t, db, wordsTopic("kept", 1), "c")
	var got []string
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
		expect.OK(t, err)
		got = append(got, string(r.Value))
		if r.Topic == "emptied" {
			expect.OK(t, db.DeleteTopic(t.Context(), r.Topic))
		}
	}
	expect.Equal(t, got, []string{"a", "b", "c"})
}

func TestACursorLosesAndRepeatsNothingHoweverItIsDriven(t *testing.T) {
	db := streambedtest.Open(t)
	readers := map[string]log.Reader{}
	for _, word := range []string{"a0", "b0", "a1", "b1", "a2", "b2"} {
		commitWords(t, db, wordsTopic(word[:1], 1), word)
	}
	for _, name := range []string{"a", "b"} {
		reader, err := db.NewReader(name, streambed.Position{})
		expect.OK(t, err)
		reader.Pass() // with nothing peeked
		readers[name] = reader
	}
	var cursor log.Cursor[log.Reader]
	cursor.Pass()
	cursor.Add(readers["a"])
	var got []string
	for range 7 { // pages of one
		for r, err := range cursor.All(t.Context()) {
			expect.OK(t, err)
			got = append(got, string(r.Value))
			if len(got) == 1 {
				cursor.Add(readers["b"])
			}
			readers[r.Topic].Shrink(len(got) % 2 * 500)
			break
		}
	}
	expect.Equal(t, got, []string{"a0", "b0", "a1", "b1", "a2", "b2"})
}

func TestATopicThatWasMadeAgainHidesNoLoss(t *testing.T) {
	db := streambedtest.Open(t)
	words := wordsTopic("words", 2)
	commitWords(t, db, words, "a", "b")
	old := readAfter(t, db, streambed.Seq{})
	expect.OK(t, db.DeleteTopic(t.Context(), "words"))
	commitWords(t, db, words, "c")
	_, err := testdb.Collect(db.ReadAll(t.Context(), old[0].Seq, "words"))
	expect.Error(t, err, streambed.ErrTrimmed, "words was deleted")
	expect.Equal(t, wordsOf(readAfter(t, db, old[1].Seq, "words")), []string{"c"})
}

func TestASeqFromLostHistoryIsRefused(t *testing.T) {
	open := func(dir string, readOnly bool) *streambed.DB {
		db, err := streambed.Open(dir, &streambed.Options{ReadOnly: readOnly})
		expect.OK(t, err)
		t.Cleanup(func() { expect.OK(t, db.Close()) })
		return db
	}
	words := wordsTopic("words", 2)
	backup := filepath.Join(t.TempDir(), "backup")
	original := open(t.TempDir(), false)
	commitWords(t, original, words, "saved")
	expect.OK(t, original.Backup(t.Context(), backup))
	commitWords(t, original, words, "lost")
	before := readAfter(t, original, streambed.Seq{})

	var since []string
	for _, readOnly := range []bool{true, false, false, true} {
		restored := open(backup, readOnly)
		for i := 0; i < 3 && !readOnly; i++ {
			commitWords(t, restored, words, "new")
			since = append(since, "new")
		}
		_, err := testdb.Collect(restored.ReadAll(t.Context(), before[1].Seq))
		expect.Error(t, err, streambed.ErrConflict, "restore", before[1].Seq.String())
		expect.Equal(t, wordsOf(readAfter(t, restored, before[0].Seq)), since)
		expect.OK(t, restored.Close())
	}

	other := streambedtest.Open(t)
	for range 5 {
		commitWords(t, other, words, "other")
	}
	_, err := testdb.Collect(other.Follow(t.Context(), before[0].Seq))
	expect.Error(t, err, streambed.ErrConflict, "another database")
}

func TestDecodeIsCheckedAsAnyReaderIs(t *testing.T) {
	type price struct{ Cents int64 }
	type renamed struct{ Amount int64 }
	db := streambedtest.Open(t)
	prices := streambed.Topic[string, price]{Name: "prices"}
	sent := streambed.Message[string, price]{
		Key: "tea", Value: price{250}, Time: time.UnixMilli(5).UTC(), Headers: []streambed.Header{{Key: "h"}},
	}
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		_, err := prices.Write(tx, sent)
		_, another := prices.Write(tx, streambed.Message[string, price]{NoKey: true, Tombstone: true})
		return errors.Join(err, another)
	}))
	raw := streambed.Topic[[]byte, []byte]{Name: "prices"}
	c, err := consumer.New(db, raw, nil)
	expect.OK(t, err)
	polled, err := c.Poll(t.Context())
	expect.OK(t, err)
	scanned, err := testdb.Collect(raw.ScanAll(t.Context(), db))
	expect.OK(t, err)
	read := readAfter(t, db, streambed.Seq{})

	for _, records := range [][]bytesRecord{read, scanned, polled} {
		expect.Equal(t, records, read)
		r, err := prices.Decode(records[0])
		expect.OK(t, err)
		expect.Equal(t, r, streambed.Record[string, price]{Message: sent, Topic: "prices", Seq: read[0].Seq})
		r, err = prices.Decode(records[1])
		expect.OK(t, err)
		expect.Equal(t, []bool{r.NoKey, r.Tombstone}, []bool{true, true})

		_, err = streambed.Topic[string, renamed]{Name: "prices"}.Decode(records[0])
		expect.Error(t, err, streambed.ErrInvalid, "Cents", "Amount")
		_, err = streambed.Topic[string, price]{Name: "costs"}.Decode(records[0])
		expect.Error(t, err, streambed.ErrInvalid, "costs", "prices")
	}

	read[0].Value = []byte{0xc1}
	_, err = prices.Decode(read[0])
	if bad, ok := errors.AsType[*streambed.DecodeError](err); !ok || !reflect.DeepEqual(bad.Value, read[0].Value) {
		t.Errorf("got the error %v, want a DecodeError with the record", err)
	}
}

func TestRecordsAndSeqsCanBeStored(t *testing.T) {
	db := streambedtest.Open(t)
	commitWords(t, db, wordsTopic("words", 1), "a", "b")
	record := readAfter(t, db, streambed.Seq{})[1]
	type saved struct {
		After  streambed.Seq
		Record bytesRecord
	}
	for _, c := range []codec.Codec[saved]{codec.Msgpack[saved](), codec.JSON[saved]()} {
		topic := streambed.Topic[streambed.Seq, saved]{Name: c.Name(), Value: c}
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return topic.Append(tx, record.Seq, saved{record.Seq, record}) }))
		back, err := topic.Decode(readAfter(t, db, record.Seq, topic.Name)[0])
		expect.OK(t, err)
		expect.Equal(t, []streambed.Seq{back.Key, back.Value.After, back.Value.Record.Seq}, []streambed.Seq{record.Seq, record.Seq, record.Seq})
		expect.Equal(t, string(back.Value.Record.Value), "b")
	}
}
