package streambed_test

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
)

type config = streambed.TopicConfig

func TestTopicsAreCreatedListedConfiguredAndDeleted(t *testing.T) {
	ctx := t.Context()
	disk := disktest.New()
	db := testdb.On(t, disk)
	for _, name := range []string{"b", "gone", "a"} {
		expect.OK(t, db.CreateTopic(ctx, name, config{Partitions: 2, Compression: streambed.Zstd}))
	}
	expect.Error(t, db.CreateTopic(ctx, "a", config{}), streambed.ErrTopicExists, "ConfigureTopic")
	expect.OK(t, testdb.WriteRaw(db, "a", testdb.Value("x"), testdb.Value("y")))
	expect.OK(t, db.ConfigureTopic(ctx, "a", func(c *config) {
		c.Partitions = 3
		c.RetainFor = time.Hour
		c.Compression = ""
	}))
	expect.OK(t, db.DeleteTopic(ctx, "gone"))
	expect.Error(t, db.DeleteTopic(ctx, "gone"), streambed.ErrNotFound)
	expect.Error(t, db.ConfigureTopic(ctx, "gone", func(*config) {}), streambed.ErrNotFound)

	topics, err := db.Topics()
	expect.OK(t, err)
	if len(topics) != 2 || topics[0].Name != "a" || topics[1].Name != "b" {
		t.Fatalf("the topics are %+v, want a and b", topics)
	}
	want := config{
		Partitions: 3, RetainFor: time.Hour, RetainBytes: streambed.Forever, RetainTombstonesFor: 24 * time.Hour,
		MinDirtyRatio: 0.5, Compression: streambed.ProducerCompression,
		MaxCompactionLag: streambed.Forever, MaxTimeBehind: streambed.Forever, MaxTimeAhead: time.Hour, MaxRecordBytes: 16 << 20,
	}
	if a := topics[0]; a.Config != want || len(a.Partitions) != 3 || a.Partitions[0].End != 2 || a.Partitions[0].Bytes == 0 {
		t.Errorf("topic a is %+v", a)
	}
	if again, err := testdb.On(t, disk.Crash(0, 0)).Topics(); err != nil || !reflect.DeepEqual(again, topics) {
		t.Errorf("after a crash the topics are %+v (%v), want %+v", again, err, topics)
	}
}

func TestBadNamesAndSettingsWriteNothing(t *testing.T) {
	ctx := t.Context()
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, db.CreateTopic(ctx, "t", config{Partitions: 2}))
	expect.OK(t, db.CreateTopic(ctx, "compact", config{Compact: true}))
	expect.OK(t, testdb.WriteRaw(db, "grown", testdb.Value("a")))
	expect.OK(t, db.ConfigureTopic(ctx, "grown", func(c *config) { c.Partitions = 2 }))
	writes := disk.Count(disktest.Write, disktest.WAL)

	for _, name := range []string{"", ".", "..", "a b", "a/b", "é", "\xff", strings.Repeat("x", 250)} {
		_, describeErr := db.DescribeTopic(name)
		_, scanErr := testdb.ScanRaw(db, name, 0)
		for _, err := range []error{db.CreateTopic(ctx, name, config{}), db.DeleteTopic(ctx, name), describeErr, scanErr} {
			expect.Error(t, err, streambed.ErrInvalid, "not a topic name")
		}
	}
	for mention, bad := range map[string]config{
		"Partitions is -1": {Partitions: -1}, "Partitions is 10001": {Partitions: 10_001},
		"RetainFor": {RetainFor: -time.Hour}, "RetainBytes": {RetainBytes: -2},
		"RetainTombstonesFor": {RetainTombstonesFor: -2}, "MinCompactionLag": {MinCompactionLag: -1},
		"MinDirtyRatio": {MinDirtyRatio: math.NaN()}, "brotli": {Compression: "brotli"},
		"MaxRecordBytes": {MaxRecordBytes: 61 << 20},
	} {
		expect.Error(t, db.CreateTopic(ctx, "new", bad), streambed.ErrInvalid, mention)
		expect.Error(t, db.ConfigureTopic(ctx, "t", func(c *config) { *c = bad }), streambed.ErrInvalid, mention)
	}
	for _, c := range []struct {
		topic, mention string
		edit           func(*config)
	}{
		{"t", "function", nil},
		{"t", "go down", func(c *config) { c.Partitions = 1 }},
		{"t", "IndexKeys", func(c *config) { c.IndexKeys = true }},
		{"compact", "more partitions", func(c *config) { c.Partitions = 2 }},
		{"grown", "cannot be compacted", func(c *config) { c.Compact = true }},
	} {
		expect.Error(t, db.ConfigureTopic(ctx, c.topic, c.edit), streambed.ErrInvalid, c.mention)
	}
	if n := disk.Count(disktest.Write, disktest.WAL) - writes; n != 0 {
		t.Errorf("refused calls made %d writes", n)
	}
}

func TestConfigureTopicEditsAgainAfterAnotherChange(t *testing.T) {
	db := testdb.On(t, disktest.New())
	expect.OK(t, db.CreateTopic(t.Context(), "t", config{}))
	calls := 0
	expect.OK(t, db.ConfigureTopic(t.Context(), "t", func(c *config) {
		calls++
		if calls == 1 {
			expect.OK(t, db.ConfigureTopic(t.Context(), "t", func(c *config) { c.RetainBytes = 5 }))
		}
		c.RetainFor = time.Hour
	}))
	info, err := db.DescribeTopic("t")
	expect.OK(t, err)
	if calls != 2 || info.Config.RetainBytes != 5 || info.Config.RetainFor != time.Hour {
		t.Errorf("after %d edits the settings are %+v", calls, info.Config)
	}
}
