package state

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/untyped"
)

const testPart = 1

var texts = untyped.CodecOf(untyped.TypeOf[string](), codec.String())

func openStore(t testing.TB) *store.Store {
	db, err := store.Open("", store.Options{Memory: true, Clock: &clock.System{}, Logger: slog.New(slog.DiscardHandler)})
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, db.Close()) })
	return db
}

func newStore(t testing.TB, db *store.Store, cacheBytes int64) *Store {
	set := NewSet(db, 1, cacheBytes)
	t.Cleanup(set.Release)
	return set.Store("test", 1)
}

func commit(t testing.TB, db *store.Store, s *Store) {
	t.Helper()
	expect.OK(t, cmp.Or(db.Commit(t.Context(), s.set.Flush()), s.set.Err()))
}

// A trial has a part beside a map of what that should hold.
type trial struct {
	*testing.T
	*rand.Rand
	db    *store.Store
	store *Store
	model map[string]string
}

// key returns one of a few hundred, which are prefixes of each other and on both sides of what a cell holds.
func (r *trial) key() string {
	length := []int{0, 1, 2, 15, 16, 17, inlineBytes - 1, inlineBytes, 300}[r.IntN(9)]
	return strings.Repeat([]string{"\x00", "a", "\xff"}[r.IntN(3)], length) + strings.Repeat("\x00b"[r.IntN(2):], r.IntN(1+r.IntN(6)))
}

func (r *trial) value() string {
	return strings.Repeat(string(rune('a'+r.IntN(26))), r.IntN([]int{2, 20, 50, 700}[r.IntN(4)]))
}

// runTrials calls a part's step again and again, among savepoints, rollbacks, evictions, commits and restarts.
func runTrials(t *testing.T, open func(*trial) (step func())) {
	db := openStore(t)
	for seed, cacheBytes := range []int64{1, 3000, 20_000, 1 << 20} {
		t.Run(fmt.Sprint("cache of ", cacheBytes), func(t *testing.T) {
			r := &trial{T: t, Rand: rand.New(rand.NewPCG(uint64(seed), 1)), db: db, model: map[string]string{}}
			for range 4 {
				set := NewSet(db, uint64(1+seed), cacheBytes)
				t.Cleanup(set.Release)
				r.store = set.Store("test", 1)
				step := open(r)
				for range 300 {
					set.Journal.Reset()
					r.attempt(step, 0, 3)
					set.Trim()
					if r.IntN(15) == 0 {
						commit(t, db, r.store)
					}
				}
				commit(t, db, r.store)
			}
		})
	}
}

// attempt does some steps and nested attempts, and sometimes takes them all back.
func (r *trial) attempt(step func(), savepoint Savepoint, depth int) {
	journal, before := &r.store.set.Journal, maps.Clone(r.model)
	for range r.IntN(6) {
		if depth > 0 && r.IntN(4) == 0 {
			r.attempt(step, journal.Savepoint(), depth-1)
		} else {
			step()
		}
	}
	if r.IntN(4) == 0 {
		journal.Rollback(savepoint)
		r.model = before
	}
}

func TestRowsAgainstAMap(t *testing.T) {
	runTrials(t, func(r *trial) func() {
		rows := r.store.Rows(testPart, texts)
		return func() {
			key, value, time := r.key(), r.value(), r.Int64()-math.MaxInt64/2
			id := rows.Open([]byte(key))
			want, exists := r.model[key]
			expect.Equal(r, string(rows.Key(id)), key, "key")
			expect.Equal(r, rows.Exists(id), exists, "exists")
			if encoded, at, ok := rows.Get(id); ok {
				expect.Equal(r, fmt.Sprint(at, " ", string(encoded)), want, "row")
			}
			var text string
			if at, ok := rows.Decode(id, untyped.To(&text)); ok || exists {
				expect.Equal(r, fmt.Sprint(at, " ", text), want, "decoded row")
			}
			switch r.IntN(4) {
			case 0:
				rows.Delete(id)
				delete(r.model, key)
			case 1:
				rows.Set(id, time, []byte(value))
				r.model[key] = fmt.Sprint(time, " ", value)
			case 2:
				rows.SetDecoded(id, time, []byte(value), untyped.To(&value))
				r.model[key] = fmt.Sprint(time, " ", value)
			}
			checkAccounts(r.T, rows)
		}
	})
}

func TestCountsAgainstAMap(t *testing.T) {
	runTrials(t, func(r *trial) func() {
		rows := r.store.Rows(testPart, nil)
		return func() {
			key, time := r.key(), r.Int64N(1000)
			var count, latest int64
			_, _ = fmt.Sscan(r.model[key], &count, &latest) // both stay zero for a new key
			r.model[key] = fmt.Sprint(count+1, max(latest, time))
			expect.Equal(r, fmt.Sprint(rows.Increment(rows.Open([]byte(key)), time)), r.model[key], "count and time")
			checkAccounts(r.T, rows)
		}
	})
}

func TestPrefetchFindsTheCachedRows(t *testing.T) {
	rows := newStore(t, openStore(t), 1<<30).Rows(testPart, texts)
	var hashes []uint32
	var want, got []RowID
	for i := range 1000 {
		key, text := []byte(strings.Repeat("k", i)), ""
		id := rows.Open(key)
		rows.Set(id, 0, make([]byte, 100))
		rows.Set(id, 0, key[:i%2*i])
		rows.Decode(rows.Open(key), untyped.To(&text))
		hashes, want = append(hashes, Hash(key)), append(want, id)
	}
	rows.OnPrefetch(func(ids []RowID) uint32 {
		got = append(got, ids...)
		return 0
	})
	for from := 0; from < len(hashes); from += PrefetchRows {
		rows.Prefetch(hashes[from:])
	}
	expect.Equal(t, len(got), len(want), "rows")
	for i, id := range got {
		expect.Equal(t, hashes[id], hashes[want[i]], "hash") // two keys may share one
	}
}

// checkAccounts compares the running totals of a cache with its cells.
func checkAccounts(t *testing.T, rows *Rows) {
	size, dirtyCells := 0, 0
	for id := range RowID(rows.cells.allocated) {
		c := rows.cells.at(id)
		if c.flags&used != 0 {
			size += rows.size(c)
		}
		if c.flags&dirty != 0 {
			dirtyCells++
		}
	}
	expect.Equal(t, [3]int{int(rows.cachedBytes), int(rows.set.cachedBytes), len(rows.dirty)}, [3]int{size, size, dirtyCells}, "accounts")
}

func TestRowsOutliveTheShrinkingOfTheirCache(t *testing.T) {
	const keys, kept = 20_000, 10
	db := openStore(t)
	s := newStore(t, db, 1<<30)
	rows := s.Rows(testPart, texts)
	open := func(i int) RowID { return rows.Open(fmt.Append(nil, i)) }
	for i := range keys {
		rows.Set(open(i), int64(i), bytes.Repeat([]byte("v"), i%70))
		if i%kept != 0 {
			rows.Delete(open(i))
		}
	}
	commit(t, db, s)
	expect.Equal(t, rows.cells.allocated, keys/kept, "cells")
	checkAccounts(t, rows)
	for i := 0; i < keys; i += kept {
		value, time, _ := rows.Get(open(i))
		expect.Equal(t, [2]int{int(time), len(value)}, [2]int{i, i % 70}, "row")
		rows.Delete(open(i))
	}
	commit(t, db, s)
	expect.Equal(t, newStore(t, db, 1).Rows(testPart, nil).whole, true, "the store is empty")
}

func TestAChangeIsUndoneFourBillionUnitsAfterTheLast(t *testing.T) {
	db := openStore(t)
	s := newStore(t, db, 1<<20)
	rows, journal := s.Rows(testPart, nil), &s.set.Journal
	numbers, _ := s.Numbers(testPart+1, 0)
	write := func(n int64) {
		rows.Set(rows.Open(nil), n, nil)
		numbers.Change()
		numbers.Values[0] = n
	}
	write(1)
	commit(t, db, s)
	journal.epoch += math.MaxUint32
	write(2)
	journal.Rollback(0)
	_, time, _ := rows.Get(rows.Open(nil))
	expect.Equal(t, [2]int64{time, numbers.Values[0]}, [2]int64{1, 1}, "the row and the number")
}

func TestSortedAgainstAMap(t *testing.T) {
	runTrials(t, func(r *trial) func() {
		sorted := r.store.Sorted(testPart)
		r.checkRange(r.store.In(r.db, testPart), "", nil, math.MaxInt)
		return func() {
			key, value := r.key(), r.value()
			want, exists := r.model[key]
			got, ok := sorted.Get([]byte(key))
			expect.Equal(r, fmt.Sprint(string(got), ok), fmt.Sprint(want, exists), "value")
			r.model[key] = value
			switch n := r.IntN(5); {
			case n < 2:
				sorted.Delete([]byte(key))
				delete(r.model, key)
			case n < 4 && !exists:
				sorted.Insert([]byte(key), []byte(value))
			default:
				sorted.Put([]byte(key), []byte(value))
			}
			if r.IntN(4) == 0 {
				r.checkRange(sorted.Current(), r.key(), [][]byte{nil, []byte(r.key())}[r.IntN(2)], 1+r.IntN(40))
			}
		}
	})
}

func (r *trial) checkRange(part Ordered, lower string, upper []byte, limit int) {
	var got, want []string
	expect.OK(r, Walk(part, []byte(lower), upper, func(key, value []byte) bool {
		got = append(got, string(key)+"="+string(value))
		return len(got) < limit
	}))
	for _, key := range slices.Sorted(maps.Keys(r.model)) {
		if key >= lower && (upper == nil || key < string(upper)) && len(want) < limit {
			want = append(want, key+"="+r.model[key])
		}
	}
	expect.Equal(r, got, want, "range")
}

func TestScheduleAgainstAMap(t *testing.T) {
	entry := func(due int64, key []byte) string { return string(layout.AppendInt(nil, due)) + string(key) }
	runTrials(t, func(r *trial) func() {
		schedule := r.store.Schedule(testPart)
		return func() {
			due, key := r.Int64N(8)-4, []byte("ab\x00"[:r.IntN(4)])
			_, exists := r.model[entry(due, key)]
			switch n := r.IntN(8); {
			case n < 3 && !exists:
				value := r.value()
				schedule.AddValue(due, key, []byte(value))
				r.model[entry(due, key)] = value
			case n < 4:
				schedule.Ensure(due, key)
				r.model[entry(due, key)] = ""
			case n < 5:
				schedule.Remove(due, key)
				delete(r.model, entry(due, key))
			default:
				for range 1 + r.IntN(4) {
					entries := slices.Sorted(maps.Keys(r.model))
					isDue := len(entries) > 0 && entries[0] < entry(due+1, nil)
					expect.Equal(r, schedule.Due(due), isDue, "due")
					if !isDue {
						expect.Equal(r, schedule.Next() == Never, len(entries) == 0, "empty")
						return
					}
					expect.Equal(r, string(schedule.FirstValue()), r.model[entries[0]], "value")
					expect.Equal(r, entry(schedule.Pop()), entries[0], "first")
					delete(r.model, entries[0])
				}
			}
		}
	})
}

func TestNumbersAgainstAMap(t *testing.T) {
	runTrials(t, func(r *trial) func() {
		numbers, _ := r.store.Numbers(testPart, 7, 7, 7)
		return func() {
			i := r.IntN(3)
			expect.Equal(r, fmt.Sprint(numbers.Values[i]), cmp.Or(r.model[fmt.Sprint(i)], "7"), "number")
			numbers.Change()
			numbers.Values[i] = []int64{math.MinInt64, 7, math.MaxInt64}[r.IntN(3)]
			r.model[fmt.Sprint(i)] = fmt.Sprint(numbers.Values[i])
		}
	})
}

// FuzzStoredParts reads any bytes as a row, as numbers such as those of a clock, and as an entry of a schedule.
func FuzzStoredParts(f *testing.F) {
	for _, seed := range []string{"", "\x80", "\x02value", "12345678", "123456789", strings.Repeat("\xff", 56)} {
		f.Add([]byte(seed))
	}
	db := openStore(f)
	f.Fuzz(func(t *testing.T, stored []byte) {
		// check has read look at one stored entry. That must be a fault of the store unless it is well formed.
		check := func(key, value []byte, wellFormed bool, read func(*Store)) {
			s := newStore(t, db, 1)
			var put, remove Writes
			put.Put(s.partPrefix(testPart), key, append([]byte{}, value...))
			remove.Put(s.partPrefix(testPart), key, nil)
			expect.OK(t, db.Commit(t.Context(), &put))
			read(s)
			expect.OK(t, db.Commit(t.Context(), &remove))
			if wellFormed {
				expect.OK(t, s.set.Err())
			} else {
				expect.ErrorText(t, s.set.Err(), "store test")
			}
		}
		time, value, err := layout.SplitRow(stored)
		check(nil, stored, err == nil, func(s *Store) {
			var text string
			rows := s.Rows(testPart, texts)
			at, exists := rows.Decode(rows.Open(nil), untyped.To(&text))
			expect.Equal(t, fmt.Sprint(at, text, exists), fmt.Sprint(time, string(value), err == nil), "row")
		})
		check(nil, stored, len(stored)%8 == 0 || len(stored) > 8*maxNumbers, func(s *Store) {
			numbers, found := s.Numbers(testPart, make([]int64, maxNumbers)...)
			for i := range min(found, len(stored)/8) {
				expect.Equal(t, layout.AppendInt(nil, numbers.Values[i]), stored[8*i:8*i+8], "number")
			}
		})
		check(stored, nil, len(stored) >= 8, func(s *Store) {
			if schedule := s.Schedule(testPart); schedule.Next() != Never {
				due, key := schedule.Pop()
				expect.Equal(t, append(layout.AppendInt(nil, due), key...), stored, "entry")
			}
		})
	})
}
