package compat_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
)

// carryOn reads a fixture's database whole, and then uses all its state. It returns
// the transcript: the contents, and what each step changed. Every fixture there is
// depends on these steps and their wording.
func carryOn(db database) []string {
	last := db.contents()
	transcript := append([]string{"# As it was copied"}, last...)
	step := func(title string, notes ...string) {
		now := db.contents()
		// What a changelog gains depends on where rounds end, which is free to change.
		changed := slices.DeleteFunc(changes(last, now), func(line string) bool { return strings.Contains(line, "-changelog") })
		transcript = slices.Concat(transcript, []string{"", "# " + title}, notes, changed)
		last = now
	}

	step("A named producer repeats itself, and goes on", db.load(9, "c=again"), db.load(10, "d=4"))
	step("A group resumes", db.resume(consumer.Options{Group: "readers"}, plain))
	step("A consumer starts at a time", db.resume(consumer.Options{Start: streambed.AtTime(copiedAt)}, aged))
	step("Writers expect a key's version", db.expect("ada", -1), db.expect("ada", 0))
	db.send(topic{Name: "deleted"}, "b=2")
	step("A deleted topic's name is used again")
	err := db.ConfigureTopic(db.t.Context(), grown.Name, func(c *config) { c.Compact = true })
	step("A topic that grew is to be compacted", fmt.Sprint("refused: ", errors.Is(err, streambed.ErrInvalid)))

	if _, err := db.DescribeTopic(wired); err == nil {
		step("Kafka clients come back", db.resumeByKafka()...)
	}

	if _, err := db.DescribeTopic(transacted); err == nil {
		step("Kafka transactions end", db.resumeTransactions()...)
	}

	if _, err := db.DescribeTopic(inEuros.Name); err == nil {
		step("Programs meet recorded types, settings and trims", db.meetRecords()...)
	}

	db.clock.Advance(24*time.Hour + time.Minute)
	db.clean()
	step("A day passes")

	if _, err := db.DescribeTopic(reminders.Name); err == nil {
		db.resumeSchedule()
		step("A blocked message is let in, and another is unscheduled")
	}

	app := startApplication(db)
	db.clean()
	rows := app.rows()
	step("The application starts", rows...)
	app.play(lastInput)
	step("The application gets more input", changes(rows, app.rows())...)
	expect.OK(db.t, app.Close())

	if _, err := db.DescribeTopic(relayed.Name); err == nil {
		step("An application with waiting records gets more input", db.resumeRelay()...)
	}
	if _, err := db.DescribeTopic(sales.Name); err == nil {
		step("An application with an index and a backfill gets more input", db.resumeInsights()...)
	}
	if _, err := db.DescribeTopic(chores.Name); err == nil {
		step("A work group finishes its records and its dead letter", db.resumeWork()...)
	}
	if _, err := db.DescribeTopic(held.Name); err == nil {
		db.endOpenTransactions()
		step("One open transaction is committed, and another is aborted")
	}
	return transcript
}

// meetRecords returns what becomes of the programs that a topic's own description must
// serve or refuse.
func (db database) meetRecords() (lines []string) {
	ctx := db.t.Context()
	for r, err := range inEuros.ScanAll(ctx, db.DB) {
		expect.OK(db.t, err)
		lines = append(lines, fmt.Sprint("upgraded value ", r.Value))
	}
	type renamed struct{ Article string }
	_, oldErr := consumer.New(db.DB, streambed.Topic[string, int64]{Name: inEuros.Name}, nil)
	_, renamedErr := consumer.New(db.DB, streambed.Topic[int64, renamed]{Name: orders.Name}, nil)
	var historyErr error
	for _, historyErr = range indexed.HistoryAfter(ctx, db.DB, "ada", 0) {
	}
	db.send(configured, "b=2")
	return append(lines,
		fmt.Sprint("a reader without the upgrade is refused: ", errors.Is(oldErr, streambed.ErrInvalid)),
		fmt.Sprint("a renamed field is refused: ", errors.Is(renamedErr, streambed.ErrInvalid)),
		fmt.Sprint("a history that a trim cut is refused: ", errors.Is(historyErr, streambed.ErrTrimmed)))
}

// resume returns the first record that a new consumer gets, and commits nothing.
func (db database) resume(opts consumer.Options, from topic) string {
	opts.ManualCommit = true
	c, err := consumer.New(db.DB, from, &opts)
	expect.OK(db.t, err)
	records, err := c.Poll(db.t.Context())
	expect.OK(db.t, errors.Join(err, c.Close()))
	return "polled " + recordText(records[0])
}

// expect appends to a key, if its version is the latest one plus skew.
func (db database) expect(key string, skew streambed.Version) string {
	latest, _, err := indexed.Latest(db.t.Context(), db.DB, key)
	expect.OK(db.t, err)
	version := latest.Version() + skew
	err = db.Update(db.t.Context(), func(tx *streambed.Tx) error {
		return errors.Join(indexed.Expect(tx, key, version), indexed.Append(tx, key, "next"))
	})
	conflict := errors.Is(err, streambed.ErrConflict)
	if !conflict {
		expect.OK(db.t, err)
	}
	return fmt.Sprintf("version %d: conflict %t", version, conflict)
}

// contents describes all that can be read without writing.
func (db database) contents() (lines []string) {
	stats, err := db.Stats()
	expect.OK(db.t, err)
	for _, info := range stats.Topics {
		lines = append(lines, settingsText(info.TopicInfo))
		if info.Config.Compact {
			lines = append(lines, fmt.Sprintf("topic %s has %d dirty offsets", info.Name, info.Cleaner.DirtyOffsets))
		}
		lines = append(lines, scheduledText(info)...)
		lines = append(lines, db.records(info.TopicInfo)...)
	}
	lines = append(lines, transactionsText(stats)...)
	for _, g := range stats.Groups {
		for _, p := range g.Partitions {
			lines = append(lines, fmt.Sprintf("group %s is at %d in %s/%d", g.Name, p.Committed, p.Topic, p.Partition))
		}
	}
	for _, from := range []streambed.Topic[int64, order]{orders, jsonOrders} {
		for r, err := range from.Scan(db.t.Context(), db.DB, streambed.Position{}) {
			expect.OK(db.t, err)
			r.Value.Due = r.Value.Due.UTC()
			lines = append(lines, fmt.Sprintf("decoded %s %d = %+v", from.Name, r.Key, r.Value))
		}
	}
	return lines
}

func (db database) records(info streambed.TopicInfo) (lines []string) {
	from := topic{Name: info.Name}
	keys := []string{"erased"}
	for p, bounds := range info.Partitions {
		lines = append(lines, fmt.Sprintf("partition %s/%d is from %d to %d", info.Name, p, bounds.Start, bounds.End))
		for r, err := range from.Scan(db.t.Context(), db.DB, streambed.Position{Partition: p}) {
			expect.OK(db.t, err)
			lines = append(lines, recordText(r))
			keys = append(keys, r.Key)
		}
	}
	if !info.Config.IndexKeys {
		return lines
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		var offsets []int64
		for r, err := range from.History(db.t.Context(), db.DB, key) {
			expect.OK(db.t, err)
			offsets = append(offsets, r.Offset)
		}
		lines = append(lines, fmt.Sprintf("index %s has %q at %v", info.Name, key, offsets))
	}
	return lines
}

// settingsText names each field, so that a new one does not change the text.
func settingsText(info streambed.TopicInfo) string {
	c := info.Config
	if c.Compression == streambed.ProducerCompression {
		c.Compression = streambed.Snappy // which the program's batches get, and which format 1 called the default
	}
	return fmt.Sprintf("topic %s of %q to %q: partitions %d, compact %t, index %t, retain %v and %d bytes, tombstones %v, "+
		"lag %v, ratio %v, %s, arrival time %t, records to %d bytes",
		info.Name, info.KeyCodec, info.ValueCodec, c.Partitions, c.Compact, c.IndexKeys, c.RetainFor, c.RetainBytes,
		c.RetainTombstonesFor, c.MinCompactionLag, c.MinDirtyRatio, c.Compression, c.ArrivalTime, c.MaxRecordBytes)
}

func recordText(r streambed.Record[string, string]) string {
	text := fmt.Sprintf("%s/%d@%d %s = %s at %s",
		r.Topic, r.Partition, r.Offset, fieldText(r.Key, r.NoKey), fieldText(r.Value, r.Tombstone), instant(r.Time))
	for _, h := range r.Headers {
		text += fmt.Sprintf(" %q:%s", h.Key, fieldText(string(h.Value), h.Value == nil))
	}
	return text
}

func fieldText(field string, missing bool) string {
	switch {
	case missing:
		return "nil"
	case len(field) > 200:
		return fmt.Sprintf("<%d bytes, SHA-256 %.8x>", len(field), sha256.Sum256([]byte(field)))
	}
	return strconv.QuoteToASCII(field)
}

// instant is in seconds since 1970.
func instant(t time.Time) string {
	return strconv.FormatFloat(float64(t.UnixMilli())/1000, 'f', -1, 64)
}
