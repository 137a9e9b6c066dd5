package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
)

func init() {
	fixtures["letters"] = buildLetters
	fixtures["oddities"] = buildOddities
	fixtures["numbers"] = buildNumbers
	scriptCommands["hold"] = scriptHold
	scriptCommands["expired"] = scriptExpired
	scriptCommands["age"] = scriptAge
	scriptCommands["damage"] = scriptDamage
	scriptCommands["listfiles"] = scriptListFiles
}

var mayDay = time.Date(2024, time.May, 1, 0, 0, 0, 0, time.UTC)

func writeMessages[K, V any](ctx context.Context, db *streambed.DB, t streambed.Topic[K, V], all ...streambed.Message[K, V]) error {
	return db.Update(ctx, func(tx *streambed.Tx) error {
		for _, m := range all {
			if _, err := t.Write(tx, m); err != nil {
				return err
			}
		}
		return nil
	})
}

// buildLetters writes a to f, a day apart from 1 May 2024, with the keys x, y, z in turn.
// In letters they go to two partitions in turn. Group readers has read a and b.
func buildLetters(ctx context.Context, db *streambed.DB) (err error) {
	for name, config := range map[string]streambed.TopicConfig{
		"letters": {Partitions: 2}, "indexed": {Partitions: 3, IndexKeys: true}, "single": {},
	} {
		for i, letter := range strings.Split("abcdef", "") {
			m := streambed.Message[string, string]{Key: string("xyz"[i%3]), Value: letter, Time: mayDay.AddDate(0, 0, i)}
			if name == "letters" {
				m.To = partition.At(i % 2)
			}
			err = errors.Join(err, writeMessages(ctx, db, streambed.Topic[string, string]{Name: name, Config: config}, m))
		}
	}
	return errors.Join(err, db.ResetGroup(ctx, "readers", "letters", streambed.AtOffset(1)))
}

func buildOddities(ctx context.Context, db *streambed.DB) error {
	type (
		raw     = streambed.Message[[]byte, []byte]
		payment struct {
			Payer string `json:"payer"`
			Cents int64  `json:"cents"`
		}
	)
	headers := []streambed.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "\xff", Value: []byte{}}}
	return errors.Join(
		writeMessages(ctx, db, streambed.Topic[[]byte, []byte]{Name: "raw"},
			raw{Key: []byte{0xff}, Value: []byte{0xfe, 0}, Time: mayDay.Add(time.Millisecond), Headers: headers},
			raw{NoKey: true, Value: []byte{}, Time: mayDay},
			raw{Key: []byte{}, Tombstone: true, Time: mayDay}),
		writeMessages(ctx, db, streambed.Topic[int64, payment]{Name: "payments"},
			streambed.Message[int64, payment]{Key: 7, Value: payment{"ada", 1<<53 + 1}, Time: mayDay}),
		writeMessages(ctx, db, streambed.Topic[string, string]{Name: "escapes"},
			streambed.Message[string, string]{Key: "k", Value: "\x1b[2Jgone\u009b", Time: mayDay}),
		db.ResetGroup(ctx, "evil\x1b[2J\u009b\nname", "escapes", streambed.Earliest()))
}

// buildNumbers writes 0 to 49,999 in one commit: more than a pipe holds, in 70 partitions.
func buildNumbers(ctx context.Context, db *streambed.DB) error {
	all := make([]streambed.Message[string, string], 50_000)
	for i := range all {
		all[i] = streambed.Message[string, string]{Key: itoa(i), Value: itoa(i), Time: mayDay.Add(time.Duration(i) * time.Second)}
	}
	config := streambed.TopicConfig{Partitions: 70}
	return writeMessages(ctx, db, streambed.Topic[string, string]{Name: "numbers", Config: config}, all...)
}

// scriptHold keeps the database open until the script ends, and does not let the command in.
func scriptHold(ts *testscript.TestScript, _ bool, _ []string) {
	db, err := streambed.Open(ts.Getenv(dirVariable), nil)
	ts.Check(err)
	ts.Defer(func() { ts.Check(db.Close()) })
}

type mayDayClock struct{ clock.System }

func (*mayDayClock) Now() time.Time { return mayDay }

// scriptExpired writes a record into topic old, whose retention has long run out.
func scriptExpired(ts *testscript.TestScript, _ bool, _ []string) {
	db, err := streambed.Open(ts.Getenv(dirVariable), &streambed.Options{Clock: &mayDayClock{}})
	ts.Check(err)
	old := streambed.Topic[string, string]{Name: "old", Config: streambed.TopicConfig{RetainFor: time.Hour}}
	ts.Check(errors.Join(writeMessages(context.Background(), db, old, streambed.Message[string, string]{Value: "relic"}), db.Close()))
}

// scriptAge compacts every topic, lets three days pass, and compacts them again.
func scriptAge(ts *testscript.TestScript, _ bool, _ []string) {
	now := streambedtest.NewClock(time.Now())
	db, err := streambed.Open(ts.Getenv(dirVariable), &streambed.Options{Clock: now})
	ts.Check(err)
	defer func() { ts.Check(db.Close()) }()
	for range 2 {
		topics, err := db.Topics()
		ts.Check(err)
		for _, t := range topics {
			ts.Check(db.Compact(context.Background(), t.Name))
		}
		now.Advance(3 * day)
	}
}

// scriptDamage flips a byte in the middle of the largest table file of a directory.
func scriptDamage(ts *testscript.TestScript, _ bool, args []string) {
	tables, err := fs.Glob(os.DirFS(ts.MkAbs(args[0])), "*.sst")
	ts.Check(err)
	var path, data string
	for _, table := range tables {
		if content := ts.ReadFile(filepath.Join(args[0], table)); len(content) > len(data) {
			path = ts.MkAbs(filepath.Join(args[0], table))
			data = content
		}
	}
	damaged := []byte(data)
	damaged[len(damaged)/2] ^= 0xff
	ts.Check(os.WriteFile(path, damaged, 0o600))
}

// scriptListFiles prints the names and sizes of a directory's files.
func scriptListFiles(ts *testscript.TestScript, _ bool, args []string) {
	entries, err := os.ReadDir(ts.MkAbs(args[0]))
	ts.Check(err)
	out := ts.Stdout()
	for _, entry := range entries {
		info, err := entry.Info()
		ts.Check(err)
		fmt.Fprintln(out, entry.Name(), info.Size())
	}
}
