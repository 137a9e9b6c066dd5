package store

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

func bulkKey(i int) []byte { return append(seriesPrefix(1, i/100), byte(i%100)) }

// editAtRandom makes a commit, and does the same to a model that has each key's value by number.
func editAtRandom(random *rand.Rand, model map[string]int) Op {
	return Funcs{
		OnCheck: func(w *Writer) error {
			w.Frees()
			return nil
		},
		OnApply: func(w *Writer) {
			from := random.IntN(300)
			switch lower, upper := bulkKey(from), bulkKey(from+1+random.IntN(150)); random.IntN(8) {
			case 0:
				w.DeleteRange(lower, upper)
				maps.DeleteFunc(model, func(key string, _ int) bool { return string(lower) <= key && key < string(upper) })
			case 1, 2:
				for i := range 20 {
					w.Delete(bulkKey(from + i))
					delete(model, string(bulkKey(from+i)))
				}
			default:
				for i := range 20 {
					value := random.IntN(1 << 16)
					w.Set(bulkKey(from+i), rowValue(value))
					model[string(bulkKey(from+i))] = value
				}
			}
		},
	}
}

func TestShrinkingChangesNothingThatCanBeRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	disk := disktest.New()
	model := map[string]int{}
	shrunk := 0
	for round := range 40 {
		opts := testOptions(disk)
		opts.MemtableBytes = 256 << 10
		s := mustOpen(t, opts)
		var keys []string
		expect.OK(t, ScanPrefix(s, testBulk.Prefix, func(key, value []byte) error {
			keys = append(keys, string(key))
			if !bytes.Equal(value, rowValue(model[string(key)])) {
				t.Errorf("round %d: key %x has the wrong value", round, key)
			}
			return nil
		}))
		if !slices.Equal(keys, slices.Sorted(maps.Keys(model))) {
			t.Fatalf("round %d: the store has %d keys, want %d", round, len(keys), len(model))
		}
		for range 8 {
			expect.OK(t, s.Commit(t.Context(), editAtRandom(random, model)))
		}
		expect.OK(t, s.Close())

		inv, err := s.dir.Inspect()
		expect.OK(t, err)
		for _, table := range inv.Tables {
			if table.Bytes < table.ListedBytes {
				shrunk++
			}
		}
	}
	if shrunk == 0 {
		t.Error("no table was shrunk")
	}
}

func TestAnotherTableDoesNotPassForAShrunkOne(t *testing.T) {
	small := disktest.New()
	large := disktest.New()
	recovered(t, small)
	s := mustOpen(t, testOptions(large))
	expect.OK(t, errors.Join(s.Commit(t.Context(), step(0), step(1)), s.Close()))
	inv, err := s.dir.Inspect()
	expect.OK(t, err)
	for name, data := range filesOf(t, small, testDir) {
		if rawfile.IsTable(name) {
			expect.OK(t, large.WriteFile(testDir+"/"+inv.Tables[0].Name, data))
		}
	}
	_, err = Open(testDir, testOptions(large))
	expect.Error(t, err, errs.Corrupt)
}
