package damagetest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
)

func filesWith(t *testing.T, disk *disktest.Disk, text string) (names []string) {
	t.Helper()
	files, err := disk.Files("/db")
	expect.OK(t, err)
	for name, data := range files {
		if bytes.Contains(data, []byte(text)) {
			names = append(names, name)
		}
	}
	return names
}

func TestEraseLeavesTheBytesInNoFile(t *testing.T) {
	for name, config := range map[string]streambed.TopicConfig{
		"indexed":            {IndexKeys: true},
		"in every partition": {},
		"already compacted":  {Compact: true, RetainTombstonesFor: time.Nanosecond},
	} {
		t.Run(name, func(t *testing.T) { checkErasure(t, config, store.MaxCommitBytes, disktest.WAL) })
		t.Run(name+", ingested", func(t *testing.T) { checkErasure(t, config, 1, disktest.Staged) })
	}
}

// checkErasure erases a key that was written by way of the files whose names end in via.
func checkErasure(t *testing.T, config streambed.TopicConfig, ingestBytes int, via string) {
	ctx := t.Context()
	disk := disktest.New()
	db := testdb.Open(t, store.Options{FS: disk, MemtableBytes: 256 << 10, IngestBytes: ingestBytes})
	config.Partitions = 3
	config.Compression = streambed.Uncompressed
	topic := streambed.Topic[string, string]{Name: "t", Config: config}

	// Enough for the key to be in tables, in the WAL and in WALs that await reuse.
	const rounds = 100
	for i := range rounds {
		secret := streambed.Message[string, string]{Key: "secret key", Value: "secret value", Tombstone: i%10 == 9}
		secret.Headers = []streambed.Header{{Key: "secret header"}}
		if !config.IndexKeys && !config.Compact {
			secret.To = partition.At(i % 3)
		}
		testdb.Write(t, db, topic, secret, streambed.Message[string, string]{Key: fmt.Sprint(i), Value: strings.Repeat("public", 4000)})
	}
	secretFiles := filesWith(t, disk, "secret")
	if config.Compact {
		expect.OK(t, db.Compact(ctx, "t"))
	}
	if via == disktest.WAL { // otherwise compaction may have removed every file that had it
		secretFiles = filesWith(t, disk, "secret")
	}
	if len(secretFiles) == 0 || disk.Count(disktest.Create, via) < 5 {
		t.Fatal("the test has nothing to erase, or has used too few files")
	}

	expect.OK(t, topic.Erase(ctx, db, "secret key"))
	if names := slices.Concat(filesWith(t, disk, "secret"), filesWith(t, disk.Crash(0, 0), "secret")); len(names) > 0 {
		t.Errorf("the key is still in %v", names)
	}
	left := 0
	for p := range config.Partitions {
		for r, err := range topic.Scan(ctx, db, streambed.Position{Partition: p}) {
			left++
			if err != nil || r.Key == "secret key" {
				t.Fatalf("read key %q, %v", r.Key, err)
			}
		}
	}
	if left != rounds {
		t.Errorf("%d records of other keys are left, want %d", left, rounds)
	}
	expect.OK(t, db.Verify(ctx))
}
