package state

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
)

// open returns a store, and a function that ends a round.
func open(t *testing.T, cacheBytes int64) (_ *Store, commit func()) {
	e, err := engine.Open("", store.Options{Memory: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	db := e.Store()
	set := NewSet(db, 1, 3, cacheBytes)
	t.Cleanup(set.Release)
	return set.Store("test", 1), func() {
		t.Helper()
		if err := cmp.Or(db.Commit(t.Context(), set.Flush()), set.Err()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestSortedAgainstAMap(t *testing.T) {
	s, commit := open(t, 1<<20)
	sorted, model := s.Sorted(1), map[string]string{}
	random := rand.New(rand.NewPCG(1, 1))
	pick := func() string {
		return []string{"", "a", "b", "\xff"}[random.IntN(4)] + strings.Repeat("\x00", random.IntN(4))
	}
	for step := range 5000 {
		k, value := pick(), strings.Repeat("v", random.IntN(3))
		key := Key{Bytes: []byte(k)}
		want, exists := model[k]
		if got, ok := sorted.Get(key); ok != exists || string(got) != want {
			t.Fatalf("step %d: %q is %q, %v; want %q, %v", step, k, got, ok, want, exists)
		}
		switch n := random.IntN(20); {
		case n == 0:
			commit()
		case n < 8:
			sorted.Delete(key)
			delete(model, k)
		case n < 14 && !exists:
			sorted.Insert(key, []byte(value))
			model[k] = value
		default:
			sorted.Put(key, []byte(value))
			model[k] = value
		}

		lower, upper, limit := pick(), []byte(pick()), 1+random.IntN(12)
		if random.IntN(3) == 0 {
			upper = nil
		}
		var got, expected []string
		sorted.Scan(Key{Bytes: []byte(lower)}, upper, func(key, value []byte) bool {
			got = append(got, string(key)+"="+string(value))
			return len(got) < limit
		})
		for _, k := range slices.Sorted(maps.Keys(model)) {
			if k >= lower && (upper == nil || k < string(upper)) && len(expected) < limit {
				expected = append(expected, k+"="+model[k])
			}
		}
		if !slices.Equal(got, expected) {
			t.Fatalf("step %d: from %q to %q: got %q, want %q", step, lower, upper, got, expected)
		}
	}
}

func TestScheduleAgainstAList(t *testing.T) {
	s, commit := open(t, 1<<20)
	schedule := s.Schedule(1)
	var model []Entry
	order := func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Due, b.Due), slices.Compare(a.Key, b.Key)) }
	random := rand.New(rand.NewPCG(2, 1))
	for step := range 5000 {
		e := Entry{Due: random.Int64N(20) - 10, Key: []byte{byte(random.IntN(3))}}
		i, scheduled := slices.BinarySearchFunc(model, e, order)
		switch n := random.IntN(30); {
		case n == 0:
			commit()
		case n == 1:
			commit()
			schedule = s.Schedule(1) // as after a restart
		case n < 6:
			due, _ := slices.BinarySearchFunc(model, Entry{Due: e.Due + 1}, order)
			if got := schedule.Take(e.Due); fmt.Sprint(got) != fmt.Sprint(model[:due]) {
				t.Fatalf("step %d: took %v at %d, want %v", step, got, e.Due, model[:due])
			}
			next := int64(flow.Never)
			if model = model[due:]; len(model) > 0 {
				next = model[0].Due
			}
			if got := schedule.Next(); got > next || got <= e.Due {
				t.Fatalf("step %d: the next is at %d, want it after %d and by %d", step, got, e.Due, next)
			}
		case scheduled:
			schedule.Remove(e.Due, e.Key)
			model = slices.Delete(model, i, i+1)
		default:
			schedule.Add(e.Due, e.Key)
			model = slices.Insert(model, i, e)
		}
	}
}

type note struct {
	N    int64
	Text [2]string
}

func TestRowsAgainstAMap(t *testing.T) {
	t.Run("exact", func(t *testing.T) {
		testRows(t, codec.Msgpack[note](), func(s string) note { return note{1, [2]string{"", s}} })
	})
	t.Run("shared", func(t *testing.T) { testRows(t, codec.JSON[string](), func(s string) string { return s }) })
	t.Run("encoded", func(t *testing.T) { testRows(t, codec.Bytes(), func(s string) []byte { return []byte(s) }) })
}

// testRows checks what is read, and that the cache knows and bounds its size.
func testRows[V any](t *testing.T, c codec.Codec[V], value func(string) V) {
	const cacheBytes = 8 << 10
	s, commit := open(t, cacheBytes)
	rows, model, unwritten := NewRows(s, 1, c), map[byte]Row[V]{}, map[byte]int{}
	random := rand.New(rand.NewPCG(3, 1))
	for step := range int64(1500) {
		k := byte(random.IntN(60))
		cell := rows.Open(KeyOf([]byte{k}))
		want, exists := model[k]
		if got, ok := rows.Read(cell); ok != exists || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("step %d: row %d is %v, %v; want %v, %v", step, k, got, ok, want, exists)
		}
		switch random.IntN(4) {
		case 0:
			rows.Apply(cell.Removal())
			delete(model, k)
			delete(unwritten, k)
		case 1:
			unwritten[k] = random.IntN(500)
			model[k] = Row[V]{Value: value(strings.Repeat("x", unwritten[k])), Time: step}
			if err := rows.Write(cell, model[k]); err != nil {
				t.Fatal(err)
			}
		}
		var least, held int64
		for _, n := range unwritten {
			least += int64(n)
		}
		if _, dirty := rows.sizes(); dirty < least {
			t.Fatalf("step %d: %d bytes are unwritten, and %d counted", step, least, dirty)
		}
		if s.set.Trim() {
			commit()
			clear(unwritten)
			s.set.Trim()
		}
		for _, shard := range rows.shards {
			for c := range shard.cells.Sweep() {
				held += int64(c.size)
			}
		}
		// A shard keeps its dirty rows even where they are over its share.
		if cached, dirty := rows.sizes(); cached != held || cached > cacheBytes+dirty {
			t.Fatalf("step %d: %d bytes are held, %d counted and %d dirty", step, held, cached, dirty)
		}
	}
}
