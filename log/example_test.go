package log_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

var words = streambed.Topic[string, string]{Name: "words", Config: log.Config{Partitions: 2}}

// sentence returns a database whose topic has four words, in its two partitions by turns.
func sentence() *streambed.DB {
	db, err := streambed.OpenMemory(nil)
	check(err)
	check(db.Update(context.Background(), func(tx *streambed.Tx) error {
		for i, word := range []string{"the", "order", "is", "kept"} {
			_, err := words.Write(tx, streambed.Message[string, string]{NoKey: true, Value: word, To: partition.At(i % 2)})
			check(err)
		}
		return nil
	}))
	return db
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleReader() {
	db := sentence()
	defer db.Close()

	reader, err := db.NewReader("words", log.Position{Partition: 1})
	check(err)
	for {
		record, err := reader.Peek()
		check(err)
		if record == nil {
			break
		}
		fmt.Printf("%s/%d@%d %s\n", record.Topic, record.Partition, record.Offset, record.Value)
		reader.Pass()
	}
	// Output:
	// words/1@0 order
	// words/1@1 kept
}

func ExampleCursor() {
	db := sentence()
	defer db.Close()

	var cursor log.Cursor[log.Reader]
	for partition := range 2 {
		reader, err := db.NewReader("words", log.Position{Partition: partition})
		check(err)
		cursor.Add(reader)
	}
	for record, err := range cursor.All(context.Background()) {
		check(err)
		fmt.Printf("%s ", record.Value)
	}
	// Output: the order is kept
}

// A reader reuses its memory, so a record that is kept must be cloned.
func ExampleRecord_Clone() {
	stored := log.Record{Entry: log.Entry{Value: []byte("tea"), Headers: []log.Header{{Key: "by", Value: []byte("ada")}}}}
	kept := stored.Clone()
	copy(stored.Value, "jam")
	fmt.Printf("%s, %d bytes\n", kept.Value, kept.Size())
	// Output: tea, 8 bytes
}

// A program that saves the Seq of the last record that it handled can go on from there.
func ExampleSeq() {
	db := sentence()
	defer db.Close()

	var saved string
	for record, err := range db.ReadAll(context.Background(), log.Seq{}) {
		check(err)
		saved = record.Seq.String()
		break
	}

	var after log.Seq
	check(after.UnmarshalText([]byte(saved)))
	for record, err := range db.ReadAll(context.Background(), after) {
		check(err)
		fmt.Printf("%s ", record.Value)
	}
	// Output: order is kept
}

func ExampleConfig() {
	config := log.Config{Compact: true, Compression: log.Zstd}.WithDefaults()
	fmt.Println(config.Partitions, config.Compression, config.RetainFor == log.Forever, config.RetainTombstonesFor)
	// Output: 1 zstd true 24h0m0s
}

func ExampleBounds() {
	db := sentence()
	defer db.Close()

	check(db.Trim(context.Background(), "words", log.Position{Partition: 0, Offset: 1}))
	info, err := db.DescribeTopic("words")
	check(err)
	for partition, bounds := range info.Partitions {
		fmt.Println(partition, bounds.Start, bounds.End)
	}
	// Output:
	// 0 1 2
	// 1 0 2
}

func ExamplePosition_Version() {
	fmt.Println(log.Position{Partition: 3, Offset: 0}.Version())
	// Output: 1
}

func ExampleStart() {
	db := sentence()
	defer db.Close()

	for _, start := range []log.Start{log.Earliest(), log.AtOffset(1), log.AtTime(time.Now().Add(time.Hour)), log.Latest()} {
		check(db.ResetGroup(context.Background(), "readers", "words", start))
		group, err := db.DescribeGroup("readers")
		check(err)
		fmt.Print(group.Lag(), " ")
	}
	// Output: 4 2 0 0
}

func ExampleGroupInfo() {
	db := sentence()
	defer db.Close()

	check(db.ResetGroup(context.Background(), "readers", "words", log.AtOffset(1), 0))
	group, err := db.DescribeGroup("readers")
	check(err)
	for _, p := range group.Partitions {
		fmt.Println(p.Topic, p.Partition, p.Committed, p.Lag)
	}
	// Output:
	// words 0 1 1
	// words 1 -1 2
}

// A DecodeError has the whole record, so nothing is lost by going on.
func ExampleDecodeError() {
	db, err := streambed.OpenMemory(nil)
	check(err)
	defer db.Close()

	ctx := context.Background()
	counts := streambed.Topic[string, int32]{Name: "counts"}
	raw := streambed.Topic[string, []byte]{Name: "counts"}
	check(db.Update(ctx, func(tx *streambed.Tx) error { return counts.Append(tx, "ada", 1) }))
	check(db.Update(ctx, func(tx *streambed.Tx) error { return raw.Append(tx, "bob", []byte("two")) }))
	for record, err := range counts.ScanAll(ctx, db) {
		if bad, ok := errors.AsType[*log.DecodeError](err); ok {
			fmt.Printf("offset %d is %q\n", bad.Position().Offset, bad.Value)
			continue
		}
		fmt.Println(record.Key, record.Value, err)
	}
	// Output:
	// ada 1 <nil>
	// offset 1 is "two"
}
