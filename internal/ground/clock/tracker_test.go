package clock

import (
	"math"
	"testing"
	"time"
)

func TestManyStepsKeepTheHistorySmallAndNoRecordOlder(t *testing.T) {
	m := &machine{wall: start}
	tracker, _ := NewTracker(m.clock(), nil, 0)
	var stored, shown []int64
	for commit := range uint64(3 * maxCorrections) {
		m.wall = m.wall.Add(time.Hour)
		stored = append(stored, tracker.CommitTime(commit+1))
		shown = append(shown, m.wall.UnixMilli())
		m.pass(TrustAfter)
		tracker.Now()
	}
	saved := tracker.Save()
	tracker, damaged := NewTracker(m.clock(), saved, uint64(len(stored)))
	if damaged || len(saved) > 200<<10 {
		t.Fatalf("the history takes %d bytes, and is damaged: %t", len(saved), damaged)
	}
	for i := range stored {
		at, _ := tracker.Arrival(uint64(i+1), stored[i])
		if at < shown[i] || at > shown[i] && i > 2*maxCorrections {
			t.Fatalf("commit %d arrived at %d, and is said to have at %d", i+1, shown[i], at)
		}
		if reached, _ := tracker.Reached(shown[i], math.MaxInt64); reached >= shown[i] {
			t.Fatalf("the timestamp of commit %d is taken for proof of its time", i+1)
		}
	}
}

func FuzzHistory(f *testing.F) {
	f.Add([]byte(`{"system":true,"seen":5,"setback":2,"behind":true,"peak":9000,"stepAhead":7,` +
		`"corrections":[{"after":1,"through":3,"from":4,"to":80}],"aheadRanges":[{"from":1,"to":9,"ahead":3}]}`))
	f.Add([]byte(`{"aheadRanges":[{"from":9,"to":1}]}`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		m := &machine{wall: start}
		tracker, _ := NewTracker(m.clock(), stored, 5)
		m.wall = m.wall.Add(year)
		if at := tracker.CommitTime(6); at != start.UnixMilli() {
			t.Fatalf("the commit got the time %d", at)
		}
		if _, ok := decodeHistory(tracker.Save()); !ok {
			t.Fatal("what was saved cannot be loaded")
		}
	})
}
