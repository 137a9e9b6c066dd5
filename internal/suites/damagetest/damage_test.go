package damagetest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
)

var flips = flag.Int("flips", 4, "bits that TestDamageIsNeverSilent flips in each file, one at a time")

// contents has the value of each record of a database.
type contents map[entry]string

type entry struct {
	topic string
	streambed.Position
}

var (
	plainTopic   = streambed.Topic[string, string]{Name: "plain", Config: streambed.TopicConfig{Partitions: 2}}
	indexedTopic = streambed.Topic[string, string]{Name: "indexed", Config: streambed.TopicConfig{IndexKeys: true}}
	latestTopic  = streambed.Topic[string, string]{Name: "latest", Config: streambed.TopicConfig{Compact: true}}
)

func readContents(db *streambed.DB) (contents, error) {
	all := contents{}
	for _, t := range access.Engine(db).Log().Topics() {
		topic := streambed.Topic[string, string]{Name: t.Name()}
		for p := range t.Partitions() {
			for r, err := range topic.Scan(context.Background(), db, streambed.Position{Partition: p}) {
				if err != nil {
					return nil, err
				}
				all[entry{t.Name(), r.Position}] = r.Key + "=" + r.Value
			}
		}
	}
	return all, nil
}

// stillClock never lets the cleaner run, so a database stays as it was written.
type stillClock struct{}

func (stillClock) Now() time.Time                                { return time.UnixMilli(1e12) }
func (stillClock) AfterFunc(time.Duration, func()) (stop func()) { return func() {} }

// crashedFiles returns what a killed process leaves: several tables, and commits
// that are only in two WALs.
func crashedFiles(t *testing.T) (map[string][]byte, contents) {
	t.Helper()
	disk := disktest.New()
	db := testdb.Open(t, store.Options{FS: disk, MemtableBytes: 256 << 10, Clock: stillClock{}})
	rng := rand.NewChaCha8([32]byte{})
	commit := func() {
		noise := make([]byte, 300)
		_, _ = rng.Read(noise)
		key := fmt.Sprint("key", noise[0]%32)
		value := fmt.Sprintf("%x", noise)
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			return errors.Join(plainTopic.Append(tx, key, value), indexedTopic.Append(tx, key, value[:40]),
				latestTopic.Append(tx, key, value[:9]))
		}))
	}
	for range 2 {
		for range 100 {
			commit()
		}
		expect.OK(t, db.Compact(t.Context(), latestTopic.Name))
		expect.OK(t, db.Verify(t.Context())) // which flushes
	}
	flush := disk.Hold(disktest.Create, disktest.Table)
	for wals := disk.Count(disktest.Create|disktest.Rename, disktest.WAL); disk.Count(disktest.Create|disktest.Rename, disktest.WAL) == wals; {
		commit()
	}
	for range 40 {
		commit()
	}
	want, err := readContents(db)
	expect.OK(t, err)
	files, err := disk.Files("/db")
	expect.OK(t, err)
	flush.Release()
	expect.OK(t, db.Close())
	return files, want
}

func diskWith(t *testing.T, files map[string][]byte) *disktest.Disk {
	t.Helper()
	disk := disktest.New()
	expect.OK(t, disk.MkdirAll("/db", 0o750))
	for name, data := range files {
		expect.OK(t, disk.WriteFile("/db/"+name, data))
	}
	return disk
}

// damages returns ways to spoil a file, by name. Nil stands for its removal.
func damages(data []byte, rng *rand.Rand) map[string][]byte {
	all := map[string][]byte{"removed": nil}
	if len(data) == 0 {
		return all
	}
	for _, size := range []int{0, len(data) / 2, len(data) - 1, rng.IntN(len(data))} {
		all[fmt.Sprint("cut to ", size)] = data[:size:size]
	}
	for range *flips {
		spoiled := bytes.Clone(data)
		at := rng.IntN(len(data))
		spoiled[at] ^= 1 << rng.IntN(8)
		all[fmt.Sprint("flipped at ", at)] = spoiled
	}
	zeroed := bytes.Clone(data)
	at := rng.IntN(len(data)) &^ 511
	clear(zeroed[at:min(at+4096, len(data))])
	all[fmt.Sprint("zeroed at ", at)] = zeroed
	return all
}

// TestDamageIsNeverSilent spoils each file in each way. The database must then read
// whole or say what is damaged, and a salvage must account for every record.
func TestDamageIsNeverSilent(t *testing.T) {
	crashed, want := crashedFiles(t)
	disk := diskWith(t, crashed)
	opened, err := testdb.Try(t, "/db", store.Options{FS: disk, Clock: stillClock{}})
	expect.OK(t, err)
	expect.OK(t, errors.Join(opened.Backup(t.Context(), "/backup"), opened.Close()))
	closed, err := disk.Files("/db")
	expect.OK(t, err)
	backup, err := disk.Files("/backup")
	expect.OK(t, err)

	for state, files := range map[string]map[string][]byte{"crashed": crashed, "closed": closed, "backup": backup} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(1, 2))
			tried := 0
			noticed := 0
			for _, name := range slices.Sorted(maps.Keys(files)) {
				for how, data := range damages(files[name], rng) {
					spoiled := maps.Clone(files)
					spoiled[name] = data
					if data == nil {
						delete(spoiled, name)
					}
					what := name + " " + how
					tried++
					if checkOpen(t, what, name, spoiled, want) {
						noticed++
					}
					checkSalvage(t, what, name, spoiled, want)
				}
			}
			t.Logf("%d kinds of damage: %d gave ErrCorrupt, and the others lost nothing", tried, noticed)
			if noticed == 0 {
				t.Error("no damage mattered")
			}
		})
	}
}

// A manifest that has lost its end lists tables that a compaction has since replaced.
func TestSalvageWithEachEndOfTheManifestLost(t *testing.T) {
	files, want := crashedFiles(t)
	const name, step = "MANIFEST-000001", 23 // shorter than any entry
	whole := files[name]
	if len(whole) == 0 {
		t.Fatal("there is no", name)
	}
	for size := 0; size < len(whole); size += step {
		files[name] = whole[:size]
		checkSalvage(t, fmt.Sprint("cut to ", size), name, files, want)
	}
}

func checkOpen(t *testing.T, what, file string, files map[string][]byte, want contents) (noticed bool) {
	t.Helper()
	disk := diskWith(t, files)
	opened, err := testdb.Try(t, "/db", store.Options{FS: disk, Clock: stillClock{}})
	if err == nil {
		var got contents
		got, err = readContents(opened)
		if err == nil && !maps.Equal(got, want) {
			t.Errorf("%s: read %d records without an error, and they are not the %d written", what, len(got), len(want))
		}
		err = cmp.Or(err, opened.Verify(t.Context()))
		_ = opened.Close() // it may repeat the damage
	} else {
		after, _ := disk.Files("/db")
		for name, data := range files {
			if strings.HasSuffix(name, disktest.WAL) && !bytes.Equal(after[name], data) && strings.HasSuffix(file, disktest.WAL) {
				t.Errorf("%s: the refused Open changed %s", what, name)
			}
		}
	}
	if err != nil && (!errors.Is(err, streambed.ErrCorrupt) || !names(err, file)) {
		t.Errorf("%s: got %v, want an ErrCorrupt that names it", what, err)
	}
	return err != nil
}

// names reports whether err points at file. Lost commits can only point at kinds of file.
func names(err error, file string) bool {
	text := err.Error()
	stem := strings.TrimSuffix(file, disktest.Table)
	switch {
	case strings.HasSuffix(file, disktest.WAL):
		return strings.Contains(text, "write-ahead log") || strings.Contains(text, "WAL")
	case strings.HasPrefix(file, "MANIFEST"):
		stem = "MANIFEST"
	case strings.HasPrefix(file, "marker"):
		stem = "marker"
	}
	return strings.Contains(text, stem)
}

func salvaged(t *testing.T, what string, files map[string][]byte) (contents, streambed.SalvageReport) {
	t.Helper()
	disk := diskWith(t, files)
	report, err := engine.Salvage(t.Context(), "/db", "/saved", store.Options{FS: disk})
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	after, err := disk.Files("/db")
	expect.OK(t, err)
	after["LOCK"] = files["LOCK"]
	if files["LOCK"] != nil && !maps.EqualFunc(after, files, bytes.Equal) {
		t.Errorf("%s: Salvage changed the damaged directory", what)
	}
	opened, err := testdb.Try(t, "/saved", store.Options{FS: disk, Clock: stillClock{}})
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	defer opened.Close()
	got, err := readContents(opened)
	if err = errors.Join(err, opened.Verify(t.Context())); err != nil {
		t.Fatalf("%s: the salvaged copy: %v", what, err)
	}
	if report.Records != int64(len(got)) {
		t.Errorf("%s: the report has %d records, and the copy %d", what, report.Records, len(got))
	}
	return got, report
}

func checkSalvage(t *testing.T, what, file string, files map[string][]byte, want contents) {
	t.Helper()
	got, report := salvaged(t, what, files)
	if len(report.Damage) == 0 && !maps.Equal(got, want) {
		t.Errorf("%s: no damage is reported, but the copy's %d records are not the %d written", what, len(got), len(want))
	}
	ends, lost := map[entry]int64{}, 0
	for at, value := range got {
		if written, ok := want[at]; ok && value != written {
			t.Errorf("%s: the copy has a wrong record at %v", what, at)
		}
		partition := entry{at.topic, streambed.Position{Partition: at.Partition}}
		ends[partition] = max(ends[partition], at.Offset+1)
	}
	for at := range want {
		if _, ok := got[at]; ok {
			continue
		}
		lost++
		inGap := slices.ContainsFunc(report.Gaps, func(g streambed.Gap) bool {
			return g.Topic == at.topic && g.Partition == at.Partition && g.From <= at.Offset && at.Offset < g.To
		})
		if !inGap && at.Offset < ends[entry{at.topic, streambed.Position{Partition: at.Partition}}] {
			t.Fatalf("%s: the record at %v is lost, and in none of the gaps: %+v", what, at, report)
		}
	}
	holdsRecords := strings.HasSuffix(file, disktest.WAL) || strings.HasSuffix(file, disktest.Table)
	if lost > 0 && !holdsRecords {
		t.Errorf("%s: %d records are lost with a file that holds none: %v", what, lost, report.Damage)
	}
}
