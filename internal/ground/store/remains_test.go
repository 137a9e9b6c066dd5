package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

// TestRemainsAgreeWithPebble covers the merge: versions of a key in several tables
// and WALs, with deletions of keys and of ranges among them.
func TestRemainsAgreeWithPebble(t *testing.T) {
	for seed := range uint64(10) {
		rng := rand.New(rand.NewPCG(seed, 0))
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		for i := range 400 {
			if rng.IntN(100) == 0 {
				_, err := s.Snapshot() // which keeps old versions in the tables until Close
				expect.OK(t, err)
			}
			expect.OK(t, s.Commit(t.Context(), Funcs{OnApply: func(w *Writer) {
				switch at := rng.IntN(200); rng.IntN(10) {
				case 0:
					w.DeleteRange(rowKey(at), rowKey(at+1+rng.IntN(30)))
				case 1, 2:
					w.Delete(rowKey(at))
				default:
					w.Set(rowKey(at), rowValue(i))
				}
			}}))
		}
		want := map[string]string{}
		got := map[string]string{}
		into := func(rows map[string]string) Put {
			return func(key, value []byte) error { rows[string(key)] = string(value); return nil }
		}
		expect.OK(t, ScanPrefix(s, rowPrefix, into(want)))
		killed := disk.Crash(seed, 100)
		expect.OK(t, s.Close())

		report, err := Salvage(t.Context(), testDir, "/saved", testOptions(killed), func(r *Remains, _ Put) error {
			return r.Scan(t.Context(), rowPrefix, into(got))
		})
		expect.OK(t, errors.Join(err, errors.Join(report.Damage...)))
		if len(want) == 0 || !maps.Equal(got, want) {
			t.Errorf("seed %d: the remains' %d rows are not Pebble's %d", seed, len(got), len(want))
		}
	}
}

// FuzzWAL splices bytes into a real WAL. Whatever is then read must be what was written.
func FuzzWAL(f *testing.F) {
	disk := disktest.New()
	opts := testOptions(disk)
	opts.MemtableBytes = 1 << 20
	s, err := Open(testDir, opts)
	for i := 0; i < 20 && err == nil; i++ {
		err = s.Commit(f.Context(), step(i))
	}
	files, listErr := disk.Files(testDir)
	if err = errors.Join(err, listErr, s.Close()); err != nil {
		f.Fatal(err)
	}
	var number uint64
	for name := range files {
		n, _ := walNumber(name)
		number = max(number, n)
	}
	sound := files[fmt.Sprintf("%06d%s", number, walSuffix)]
	read := func(data []byte) map[uint64][]byte {
		commits := map[uint64][]byte{}
		r := walReader{number: uint32(number), onward: true, visit: func(commit uint64, batch []byte) bool {
			commits[commit] = bytes.Clone(batch)
			return true
		}}
		_ = r.read(bytes.NewReader(data))
		return commits
	}
	want := read(sound)
	if len(want) != 20 {
		f.Fatalf("read %d of 20 commits", len(want))
	}

	f.Add(uint16(4), []byte{0xff, 0xff})
	f.Add(uint16(walBlockBytes-3), make([]byte, 30))
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		data := bytes.Clone(sound)
		copy(data[int(at)%len(data):], patch)
		got := read(data)
		for commit, batch := range got {
			if !bytes.Equal(batch, want[commit]) {
				t.Errorf("commit %d is wrong", commit)
			}
		}
		if lost := len(want) - len(got); lost > 2+len(patch)/len(rowValue(0)) {
			t.Errorf("%d bytes cost %d commits", len(patch), lost)
		}
		_, _, _ = decodeBatch(patch, nil, nil)
	})
}
