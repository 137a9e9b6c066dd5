package compat_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/producer"
)

type (
	topic   = streambed.Topic[string, string]
	message = streambed.Message[string, string]
	config  = streambed.TopicConfig
)

// An order has a field of most kinds that a codec treats differently.
type order struct {
	Item   string
	Cents  int64
	Weight float64
	Paid   bool
	Due    time.Time
	Tags   []string
	Parts  map[string]uint16
	Blob   []byte
}

var (
	plain      = topic{Name: "plain", Config: config{Compression: streambed.Uncompressed}}
	compacted  = topic{Name: "compacted", Config: config{Compact: true, IndexKeys: true, MinDirtyRatio: 0.9, MinCompactionLag: time.Second}}
	indexed    = topic{Name: "indexed", Config: config{Partitions: 3, IndexKeys: true}}
	trimmed    = topic{Name: "trimmed", Config: config{Partitions: 2}}
	aged       = topic{Name: "aged", Config: config{RetainFor: 24*time.Hour + 30*time.Minute}}
	sized      = topic{Name: "sized", Config: config{RetainBytes: 1500, Compression: streambed.Uncompressed}}
	stamped    = topic{Name: "stamped", Config: config{ArrivalTime: true, MaxRecordBytes: 4096}}
	grown      = topic{Name: "grown"}
	configured = topic{Name: "configured", Config: config{RetainFor: time.Hour}}
	loaded     = topic{Name: "loaded"}

	orders     = streambed.Topic[int64, order]{Name: "orders"}
	jsonOrders = streambed.Topic[int64, order]{Name: "json-orders", Value: codec.JSON[order]()}
	// inEuros was first written with whole cents.
	inEuros = streambed.Topic[string, float64]{
		Name: "upgraded", Value: codec.Upgrade(nil, nil, func(cents int64) (float64, error) { return float64(cents) / 100, nil }),
	}

	loader = &producer.Options{Name: "loader"}
)

// Values by which the test sees which files hold what.
const inATable, inTheWAL = "flushed-to-a-table", "only-in-the-WAL"

// populate writes a fixture's database in dir, and leaves it open. It writes in two
// sittings, an hour apart, because reopening moves the first into tables.
func populate(t *testing.T, dir string) database {
	writeIngested(t, dir, copiedAt.Add(-time.Hour))
	db := open(t, dir, copiedAt.Add(-time.Hour), false)
	db.writeEveryForm()
	db.writeEveryPolicy()
	db.send(plain, "a="+inATable)
	db.load(5, "a=1 b=2")
	db.writeByKafka()
	expect.OK(t, db.ResetGroup(t.Context(), "readers", indexed.Name, streambed.Earliest()))
	app := startApplication(db)
	app.play(firstInput)
	expect.OK(t, app.Close())
	db.writeSchedule()
	db.clock.Advance(time.Minute)
	db.clean()
	expect.OK(t, db.Close())

	db = open(t, dir, copiedAt, false)
	db.send(plain, "b="+inTheWAL)
	db.send(compacted, "a=dirty c=-")
	db.resume(consumer.Options{Group: "uncommitted"}, compacted)
	db.send(indexed, "ada=4 eve=1")
	db.send(aged, "c=young")
	db.load(9, "c=3")
	expect.OK(t, db.Trim(t.Context(), trimmed.Name, streambed.Position{Partition: 0, Offset: 3}))
	expect.OK(t, db.ResetGroup(t.Context(), "readers", plain.Name, streambed.AtOffset(1)))
	app = startApplication(db)
	app.play(secondInput)
	expect.OK(t, app.Close())
	db.writeByRelay()
	db.writeByInsights()
	db.writeWork()
	db.writeOpenTransactions()
	db.send(customers, "bob=-") // the stopped application holds this tombstone
	db.writeTransactions()
	return db
}

// writeEveryForm writes missing, empty and full fields in each compression, and
// structs in each codec.
func (db database) writeEveryForm() {
	headers := []streambed.Header{{}, {Key: "h"}, {Key: "h", Value: []byte{}}, {Key: "h", Value: []byte("v")}}
	var forms []message
	for _, m := range []message{{NoKey: true}, {Key: ""}, {Key: "k\x00\xff"}} {
		tombstone, full := m, m
		tombstone.Tombstone = true
		full.Value = strings.Repeat("compressible ", 100)
		full.Headers = headers
		full.Time = time.UnixMilli(int64(1000 - len(forms)))
		forms = append(forms, tombstone, m, full)
	}
	for _, c := range []streambed.Compression{streambed.Uncompressed, streambed.Snappy, streambed.LZ4, streambed.Zstd, streambed.Gzip} {
		testdb.Write(db.t, db.DB, topic{Name: "forms-" + string(c), Config: config{Compression: c}}, forms...)
	}
	full := order{"tea", -250, 0.125, true, copiedAt, []string{"", "gift"}, map[string]uint16{"lid": 300}, []byte{0, 255}}
	for _, to := range []streambed.Topic[int64, order]{orders, jsonOrders} {
		testdb.Write(db.t, db.DB, to, streambed.Message[int64, order]{Key: -1}, streambed.Message[int64, order]{Key: 1 << 40, Value: full})
	}
	testdb.Write(db.t, db.DB, streambed.Topic[string, int64]{Name: inEuros.Name}, streambed.Message[string, int64]{Value: 250})
	testdb.Write(db.t, db.DB, inEuros, streambed.Message[string, float64]{Value: 0.75})
}

func (db database) writeEveryPolicy() {
	t := db.t
	ctx := db.t.Context()
	for _, records := range []string{"a=1 b=2 c=3 =4", "a=5 b=-", "d= e=6", "e=7"} {
		db.send(compacted, records)
	}
	for _, records := range []string{"ada=1 bob=1 cy=1 erased=1", "ada=2", "bob=- ada=3 erased=2"} {
		db.send(indexed, records)
	}
	expect.OK(t, indexed.Erase(ctx, db.DB, "erased"))
	for i := range 5 {
		db.send(sized, fmt.Sprintf("%d=%s", i, strings.Repeat("x", 500)))
	}
	db.send(aged, "a=old b=old")
	db.send(stamped, "a=1@5")

	var both []message
	for i := range 10 {
		both = append(both, message{Value: fmt.Sprint(i), To: partition.At(i % 2)})
	}
	testdb.Write(db.t, db.DB, trimmed, both...)
	expect.OK(t, db.Trim(ctx, trimmed.Name, streambed.Position{Partition: 0, Offset: 2}, streambed.Position{Partition: 1, Offset: 5}))

	db.send(configured, "a=1")
	expect.OK(t, db.ConfigureTopic(ctx, configured.Name, func(c *config) { c.RetainFor = streambed.Forever }))
	expect.OK(t, db.Trim(ctx, indexed.Name, streambed.Position{Partition: partition.Hash([]byte("ada"), 3), Offset: 1}))

	db.send(grown, "a=1 b=1")
	expect.OK(t, db.AddPartitions(ctx, grown.Name, 2))
	db.send(grown, "a=2 b=2 d=2")
	expect.OK(t, db.CreateTopic(ctx, "unwritten", config{Compact: true, RetainTombstonesFor: streambed.Forever}))
	db.send(topic{Name: "deleted", Config: config{IndexKeys: true}}, "a=1")
	expect.OK(t, db.DeleteTopic(ctx, "deleted"))
}

// clean does now all that the cleaner could, so that nothing depends on its timing.
func (db database) clean() {
	topics, err := db.Topics()
	expect.OK(db.t, err)
	for _, info := range topics {
		expect.OK(db.t, db.Compact(db.t.Context(), info.Name))
	}
}

// load is a numbered send. It returns the outcome, and the producer's number after it.
func (db database) load(number int64, records string) string {
	p, err := producer.New(db.DB, loaded, loader)
	expect.OK(db.t, err)
	receipt, err := p.EnqueueNumbered(db.t.Context(), number, parse(db.t, records)...)
	expect.OK(db.t, err)
	_, err = receipt.Wait(db.t.Context())
	repeat := errors.Is(err, producer.ErrDuplicate)
	if !repeat {
		expect.OK(db.t, err)
	}
	latest, err := p.Sequence()
	expect.OK(db.t, errors.Join(err, p.Close()))
	return fmt.Sprintf("send %d: repeat %t, sequence %d", number, repeat, latest)
}

func (db database) send(to topic, records string) {
	testdb.Write(db.t, db.DB, to, parse(db.t, records)...)
}

// parse reads words like key=value@seconds. The value - is a tombstone.
func parse(t *testing.T, records string) (messages []message) {
	for word := range strings.FieldsSeq(records) {
		pair, seconds, timed := strings.Cut(word, "@")
		key, value, _ := strings.Cut(pair, "=")
		m := message{Key: key, Value: value, Tombstone: value == "-"}
		if timed {
			d, err := time.ParseDuration(seconds + "s")
			expect.OK(t, err)
			m.Time = time.Unix(0, 0).Add(d)
		}
		messages = append(messages, m)
	}
	return messages
}
