package streambed_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

type (
	inCents  struct{ Cents int32 }
	inAmount struct{ Amount int32 }
	withNote struct {
		Cents int64
		Note  string
	}
	wasCents struct {
		Amount int32 `msgpack:"Amount,alias:Cents"`
	}
)

// of returns topic t, with values of a type.
func of[V any]() streambed.Topic[string, V] {
	return streambed.Topic[string, V]{Name: "t", Config: config{IndexKeys: true}}
}

// valuesOf returns what a scan prints, and its errors.
func valuesOf[K, V any](t *testing.T, db *streambed.DB, from streambed.Topic[K, V]) (string, error) {
	var values []V
	for r, err := range from.ScanAll(t.Context(), db) {
		if err != nil {
			return "", err
		}
		values = append(values, r.Value)
	}
	return fmt.Sprint(values), nil
}

func wantScan[K, V any](t *testing.T, db *streambed.DB, from streambed.Topic[K, V], want string) {
	t.Helper()
	if got, err := valuesOf(t, db, from); got != want || err != nil {
		t.Errorf("the values are %s (%v), want %s", got, err, want)
	}
}

// wantMisfit checks that every kind of reader and writer is refused as it binds the topic.
func wantMisfit[V any](t *testing.T, db *streambed.DB, topic streambed.Topic[string, V], value V, mentions ...string) {
	t.Helper()
	_, scanErr := valuesOf(t, db, topic)
	_, _, latestErr := topic.Latest(t.Context(), db, "k")
	_, consumerErr := consumer.New(db, topic, nil)
	_, producerErr := producer.New(db, topic, nil)
	var historyErr error
	for _, historyErr = range topic.History(t.Context(), db, "k") {
	}
	for _, err := range []error{scanErr, latestErr, historyErr, consumerErr, producerErr, appendOne(t, db, topic, "k", value)} {
		expect.Error(t, err, streambed.ErrInvalid, mentions...)
	}
}

func TestARenamedFieldIsRefusedUntilATagGivesItsOldName(t *testing.T) {
	disk := disktest.New()
	expect.OK(t, appendOne(t, testdb.On(t, disk), of[inCents](), "k", inCents{250}))
	db := testdb.On(t, disk.Crash(0, 0))
	wantMisfit(t, db, of[inAmount](), inAmount{1}, "Cents", "Amount", "alias:")
	wantScan(t, db, of[wasCents](), "[{250}]")

	expect.OK(t, appendOne(t, db, of[wasCents](), "k", wasCents{5}))
	wantScan(t, db, of[wasCents](), "[{250} {5}]")
	for _, scan := range []func() (string, error){
		func() (string, error) { return valuesOf(t, db, of[inCents]()) },
		func() (string, error) { return valuesOf(t, db, of[inAmount]()) },
	} {
		_, err := scan()
		expect.Error(t, err, streambed.ErrInvalid, "Cents", "Amount")
	}
}

func TestAddingWideningAndReadingSomeFieldsAreFree(t *testing.T) {
	db := streambedtest.Open(t)
	expect.OK(t, appendOne(t, db, of[inCents](), "k", inCents{1}))
	expect.OK(t, appendOne(t, db, of[withNote](), "k", withNote{2, "new"}))
	expect.OK(t, appendOne(t, db, of[inCents](), "k", inCents{3}))
	wantScan(t, db, of[withNote](), "[{1 } {2 new} {3 }]")
	wantScan(t, db, of[inCents](), "[{1} {2} {3}]")
}

func TestAnotherFormatIsRefused(t *testing.T) {
	db := streambedtest.Open(t)
	expect.OK(t, appendOne(t, db, of[int64](), "k", 250))
	wantMisfit(t, db, of[float64](), 1, "int64", "float64", "Upgrade")
	expect.Error(t, appendOne(t, db, of[string](), "k", "8 bytes!"), streambed.ErrInvalid, "int64", "string")
	wantScan(t, db, of[string](), "[\x00\x00\x00\x00\x00\x00\x00\xfa]")

	db = streambedtest.Open(t)
	expect.OK(t, appendOne(t, db, of[inCents](), "k", inCents{250}))
	union := of[any]()
	union.Value = codec.Union(codec.CaseOf[any]("paid", inCents{}))
	wantMisfit(t, db, union, any(inCents{1}), "Upgrade")
}

func TestAKeyWhoseFieldsChangedIsRefused(t *testing.T) {
	type (
		stored  struct{ Region, User string }
		swapped struct{ User, Region string }
	)
	db := streambedtest.Open(t)
	indexed := config{IndexKeys: true}
	expect.OK(t, appendOne(t, db, streambed.Topic[stored, string]{Name: "t", Config: indexed}, stored{"eu", "ada"}, "opened"))
	changed := streambed.Topic[swapped, string]{Name: "t"}
	key := swapped{"ada", "eu"}
	_, scanErr := valuesOf(t, db, changed)
	expectErr := db.Update(t.Context(), func(tx *streambed.Tx) error { return changed.Expect(tx, key, 0) })
	for _, err := range []error{scanErr, expectErr, appendOne(t, db, changed, key, "again"), changed.Erase(t.Context(), db, key)} {
		expect.Error(t, err, streambed.ErrInvalid, "keys", "Region")
	}
	expect.Error(t, of[string]().Erase(t.Context(), db, "ada"), streambed.ErrInvalid, "keys")
}

func TestTypesAreRecordedByTheFirstRecord(t *testing.T) {
	ctx := t.Context()
	db := streambedtest.Open(t)
	waiting, err := consumer.New(db, of[inAmount](), nil)
	expect.OK(t, err)
	idle, err := producer.New(db, of[inAmount](), nil)
	expect.OK(t, err)
	expect.OK(t, appendOne(t, db, of[inCents](), "k", inCents{250}))

	_, pollErr := waiting.Poll(ctx)
	_, sendErr := idle.Send(ctx, "k", inAmount{1})
	for _, err := range []error{pollErr, sendErr, idle.Close()} {
		expect.Error(t, err, streambed.ErrInvalid, "Cents", "Amount")
	}
	wantScan(t, db, of[inCents](), "[{250}]")

	db = streambedtest.Open(t)
	err = db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(of[inCents]().Append(tx, "k", inCents{1}), of[inAmount]().Append(tx, "k", inAmount{2}))
	})
	expect.Error(t, err, streambed.ErrInvalid, "Cents", "Amount")
	wantScan(t, db, of[inCents](), "[]")
}

// withoutShapes returns a database whose topic t is as format 1 leaves it.
func withoutShapes(t *testing.T, values ...[]byte) *streambed.DB {
	db := streambedtest.Open(t)
	declared := topiclog.Declaration{Name: "t", Config: log.Config{IndexKeys: true}, KeyCodec: "string", ValueCodec: "msgpack"}
	_, err := access.Engine(db).Log().Declare(t.Context(), declared)
	expect.OK(t, err)
	for _, value := range values {
		expect.OK(t, testdb.WriteRaw(db, "t", log.Entry{Key: []byte("k"), Value: value}))
	}
	return db
}

func packed[V any](t *testing.T, value V) []byte {
	encoded, err := codec.Msgpack[V]().Append(nil, value)
	expect.OK(t, err)
	return encoded
}

func TestATopicWithoutShapesTrustsNoProgram(t *testing.T) {
	db := withoutShapes(t, packed(t, withNote{250, "old"}))
	type renamed struct {
		Cents  int64
		Remark string
	}
	wantMisfit(t, db, of[renamed](), renamed{}, "Note", "Remark")

	// The first writer lacks a field, which the topic must remember all the same.
	expect.OK(t, appendOne(t, db, of[inCents](), "k", inCents{5}))
	wantMisfit(t, db, of[renamed](), renamed{}, "Note", "Remark")
	wantScan(t, db, of[withNote](), "[{250 old} {5 }]")
}

func TestATopicWithoutShapesAcceptsTheProgramThatWroteIt(t *testing.T) {
	db := withoutShapes(t, packed(t, inAmount{1}), packed(t, withNote{2, "new"}))
	expect.OK(t, appendOne(t, db, of[withNote](), "k", withNote{3, "newer"}))
	wantScan(t, db, of[withNote](), "[{0 } {2 new} {3 newer}]")
}

func TestRecordsThatNoTypeDescribesAreSampled(t *testing.T) {
	type withTax struct{ Cents, Tax int32 }
	db := streambedtest.Open(t)
	expect.OK(t, appendOne(t, db, of[inCents](), "k", inCents{1}))
	expect.OK(t, appendOne(t, db, of[[]byte](), "k", packed(t, withTax{2, 9})))
	wantScan(t, db, of[inCents](), "[{1} {2}]")

	db = streambedtest.Open(t)
	expect.OK(t, appendOne(t, db, of[inCents](), "k", inCents{1}))
	wantScan(t, db, of[inCents](), "[{1}]")
	expect.OK(t, testdb.WriteRaw(db, "t", log.Entry{Key: []byte("k"), Value: packed(t, inAmount{2})})) // as a Kafka client does
	_, err := valuesOf(t, db, of[inCents]())
	expect.Error(t, err, streambed.ErrInvalid, "Cents", "Amount")
	type both struct {
		Cents int32 `streambed:"alias:Amount"`
	}
	wantScan(t, db, of[both](), "[{1} {2}]")
}
