package damaged

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

const valueBytes = 3000

var rowPrefix = []byte("v")

func rowKey(i int) []byte { return fmt.Appendf(nil, "%s%06d", rowPrefix, i) }

func rowValue(i int) []byte {
	value := make([]byte, valueBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(value)
	return value
}

func options(disk *disktest.Disk, memtableBytes int) store.Options {
	return store.Options{FS: disk, Clock: &clock.System{}, Logger: slog.New(slog.DiscardHandler), MemtableBytes: memtableBytes}
}

func putInto(rows map[string]string) store.Put {
	return func(key, value []byte) error {
		rows[string(key)] = string(value)
		return nil
	}
}

// The test covers the merge: versions of a key in several tables and WALs, with deletions
// of keys and of ranges among them.
func TestAReaderAgreesWithPebble(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		disk := disktest.New()
		s, err := store.Open("/db", options(disk, 32<<10))
		expect.OK(t, err)
		for i := range 400 {
			if random.IntN(100) == 0 {
				_, err := s.Snapshot() // it keeps old versions in the tables until Close
				expect.OK(t, err)
			}
			expect.OK(t, s.Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
				at := random.IntN(200)
				switch random.IntN(10) {
				case 0:
					w.DeleteRange(rowKey(at), rowKey(at+1+random.IntN(30)))
				case 1, 2:
					w.Delete(rowKey(at))
				default:
					w.Set(rowKey(at), rowValue(i))
				}
			}}))
		}
		want := map[string]string{}
		expect.OK(t, store.ScanPrefix(s, rowPrefix, putInto(want)))
		killed := disk.Crash(seed, 100)
		expect.OK(t, s.Close())

		got := map[string]string{}
		damage, err := Copy(t.Context(), "/db", "/saved", options(killed, 32<<10), func(r *Reader, _ store.Put) error {
			return r.Scan(t.Context(), rowPrefix, putInto(got))
		})
		expect.OK(t, errors.Join(err, errors.Join(damage...)))
		if len(want) == 0 || !maps.Equal(got, want) {
			t.Errorf("seed %d: the reader's %d rows are not Pebble's %d", seed, len(got), len(want))
		}
	}
}

// realWAL returns the name and the contents of a WAL with the given number of commits.
func realWAL(f *testing.F, commits int) (name string, data []byte) {
	disk := disktest.New()
	s, err := store.Open("/db", options(disk, 1<<20))
	expect.OK(f, err)
	for i := range commits {
		expect.OK(f, s.Commit(f.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(rowKey(i), rowValue(i)) }}))
	}
	files, err := disk.Files("/db")
	expect.OK(f, errors.Join(err, s.Close()))
	for file := range files {
		if rawfile.IsWAL(file) {
			name = max(name, file)
		}
	}
	return name, files[name]
}

// FuzzWAL splices bytes into a real WAL. Whatever is then read must be what was written,
// and only the commits that the bytes touch may be lost.
func FuzzWAL(f *testing.F) {
	name, intact := realWAL(f, 20)
	read := func(t testing.TB, data []byte) map[uint64][]byte {
		disk := disktest.New()
		commits := map[uint64][]byte{}
		r := rawfile.WALReader{SkipDamage: true, Visit: func(commit uint64, batch []byte) bool {
			commits[commit] = bytes.Clone(batch)
			return true
		}}
		expect.OK(t, disk.WriteFile("/"+name, data))
		expect.OK(t, r.ReadFile(disk, "/"+name))
		return commits
	}
	want := read(f, intact)
	expect.Equal(f, len(want), 20)

	f.Add(uint16(4), []byte{0xff, 0xff})
	f.Add(uint16(32<<10-3), make([]byte, 30)) // across the end of a block
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		data := bytes.Clone(intact)
		copy(data[int(at)%len(data):], patch)
		got := read(t, data)
		for commit, batch := range got {
			if !bytes.Equal(batch, want[commit]) {
				t.Errorf("commit %d is wrong", commit)
			}
		}
		if lost := len(want) - len(got); lost > 2+len(patch)/valueBytes {
			t.Errorf("%d bytes cost %d commits", len(patch), lost)
		}
		_, _, _ = rawfile.DecodeBatch(patch)
	})
}
