package streambed_test

import (
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

func declaring(c config) testdb.RawTopic { return testdb.RawTopic{Name: "t", Config: c} }

func configOf(t *testing.T, db *streambed.DB) config {
	t.Helper()
	info, err := db.DescribeTopic("t")
	expect.OK(t, err)
	return info.Config
}

// bindWriter declares topic t as a producer does.
func bindWriter(db *streambed.DB, c config) error {
	p, err := producer.New(db, declaring(c), nil)
	if err != nil {
		return err
	}
	return p.Close()
}

func TestAReadersDeclarationChangesNoTopic(t *testing.T) {
	ctx := t.Context()
	clock := streambedtest.NewClock(time.Unix(1e9, 0))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	expect.OK(t, appendOne(t, db, declaring(config{IndexKeys: true}), []byte("k"), []byte("kept")))
	before := configOf(t, db)
	clock.Advance(2 * time.Hour)

	reader := declaring(config{RetainFor: time.Hour, RetainBytes: 1, Compression: streambed.Gzip, ArrivalTime: true, MaxRecordBytes: 1})
	for _, err := range reader.ScanAll(ctx, db) {
		expect.OK(t, err)
	}
	for _, err := range reader.History(ctx, db, []byte("k")) {
		expect.OK(t, err)
	}
	expect.OK(t, db.Update(ctx, func(tx *streambed.Tx) error { return reader.Expect(tx, []byte("k"), 1) }))
	expect.OK(t, reader.Erase(ctx, db, []byte("other")))
	c, err := consumer.New(db, reader, nil)
	expect.OK(t, err)
	expect.OK(t, c.Close())

	expect.OK(t, db.Compact(ctx, "t"))
	testdb.ExpectValues(t, db, "t", "kept")
	if after := configOf(t, db); after != before {
		t.Errorf("readers changed the settings from %+v to %+v", before, after)
	}
}

func TestAWritersDeclarationKeepsLessOnlyOfAnEmptyTopic(t *testing.T) {
	const hour = time.Hour
	base := config{RetainFor: 2 * hour, RetainTombstonesFor: 2 * hour, MinCompactionLag: 2 * hour}
	for setting, less := range map[string]config{
		"RetainFor": {RetainFor: hour}, "RetainBytes": {RetainBytes: 1 << 30}, "RetainTombstonesFor": {RetainTombstonesFor: hour},
		"MinCompactionLag": {MinCompactionLag: hour}, "Compact": {Compact: true}, "ArrivalTime": {ArrivalTime: true},
	} {
		full := streambedtest.Open(t)
		empty := streambedtest.Open(t)
		expect.OK(t, appendOne(t, full, declaring(base), []byte("k"), []byte("v")))
		before := configOf(t, full)
		for _, err := range []error{bindWriter(full, less), appendOne(t, full, declaring(less), []byte("k"), []byte("w"))} {
			expect.Error(t, err, streambed.ErrInvalid, "has "+setting, "ConfigureTopic")
		}
		expect.OK(t, empty.CreateTopic(t.Context(), "t", base))
		expect.OK(t, bindWriter(empty, less))
		if configOf(t, full) != before || configOf(t, empty) == before {
			t.Errorf("%s: the topic with a record has %+v, and the empty one %+v", setting, configOf(t, full), configOf(t, empty))
		}
	}

	db := streambedtest.Open(t)
	expect.OK(t, appendOne(t, db, declaring(base), []byte("k"), []byte("v")))
	expect.OK(t, bindWriter(db, config{RetainFor: streambed.Forever, RetainTombstonesFor: 3 * hour, Compression: streambed.Zstd}))
	if c := configOf(t, db); c.RetainFor != streambed.Forever || c.RetainTombstonesFor != 3*hour || c.Compression != streambed.Zstd {
		t.Errorf("after a declaration that keeps more, the topic has %+v", c)
	}
}

func TestNoDeclarationOverridesConfigureTopic(t *testing.T) {
	program := config{RetainFor: time.Hour, RetainBytes: 1 << 30, Compact: true, Compression: streambed.Zstd}
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, bindWriter(db, program))
	expect.OK(t, db.ConfigureTopic(t.Context(), "t", func(c *config) {
		c.RetainFor = 2 * time.Hour
		c.RetainBytes = 1 << 20
	}))
	expect.OK(t, db.ConfigureTopic(t.Context(), "t", func(c *config) {
		c.RetainFor = streambed.Forever
		c.Compact = false
		c.Compression = streambed.Gzip
	}))
	want := configOf(t, db)

	db = testdb.On(t, disk.Crash(0, 0))
	expect.OK(t, bindWriter(db, program))
	expect.OK(t, appendOne(t, db, declaring(program), []byte("k"), []byte("v")))
	expect.OK(t, bindWriter(db, config{RetainBytes: streambed.Forever, Compression: streambed.LZ4}))
	expect.Error(t, bindWriter(db, config{RetainFor: time.Minute}), streambed.ErrInvalid, "RetainFor Forever", "1m0s", "ConfigureTopic")
	if got := configOf(t, db); got != want {
		t.Errorf("the topic has %+v, want %+v", got, want)
	}
	expect.OK(t, bindWriter(db, config{MaxRecordBytes: 99}))
	if got := configOf(t, db).MaxRecordBytes; got != 99 {
		t.Errorf("MaxRecordBytes, which was never configured, is %d", got)
	}
}
