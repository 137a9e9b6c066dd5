package streambed_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
)

func historyOf(t *testing.T, db *streambed.DB, topic stringTopic, key string, after streambed.Version) (all []stringRecord) {
	t.Helper()
	for r, err := range topic.HistoryAfter(t.Context(), db, key, after) {
		expect.OK(t, err)
		all = append(all, r)
	}
	return all
}

func TestHistoryAgreesWithAScan(t *testing.T) {
	keys := []string{"", "\x00", "a", "a\x00", "aa", "ab", strings.Repeat("a", 300)}
	for _, compression := range []streambed.Compression{
		streambed.Snappy, streambed.LZ4, streambed.Zstd, streambed.Gzip, streambed.Uncompressed,
	} {
		t.Run(string(compression), func(t *testing.T) {
			db := streambedtest.Open(t)
			random := rand.New(rand.NewPCG(1, 2))
			topic := stringTopic{Name: "t", Config: streambed.TopicConfig{Partitions: 2, IndexKeys: true, Compression: compression}}
			// Each key gets several hundred records, in commits of one batch and of many.
			for _, size := range []int{1, 1, 2000, 3, 1, 40, 900, 1} {
				messages := make([]stringMessage, size)
				for i := range messages {
					messages[i] = stringMessage{
						Key: keys[random.IntN(len(keys))], Value: strings.Repeat("v", random.IntN(3)*50),
						NoKey: random.IntN(20) == 0, Tombstone: random.IntN(5) == 0,
						Headers: []streambed.Header{{Key: "n", Value: fmt.Append(nil, i)}},
					}
				}
				testdb.Write(t, db, topic, messages...)
			}
			scanned := map[string][]stringRecord{}
			for p := range 2 {
				for r, err := range topic.Scan(t.Context(), db, streambed.Position{Partition: p}) {
					expect.OK(t, err)
					if !r.NoKey {
						scanned[r.Key] = append(scanned[r.Key], r)
					}
				}
			}
			for _, key := range keys {
				want := scanned[key]
				if got := historyOf(t, db, topic, key, 0); !reflect.DeepEqual(got, want) {
					t.Fatalf("key %q: History's %d records differ from the scan's %d", key, len(got), len(want))
				}
				for _, left := range []int{1, 255, 256, 257} {
					seen := len(want) - left
					if got := historyOf(t, db, topic, key, want[seen-1].Version()); !reflect.DeepEqual(got, want[seen:]) {
						t.Fatalf("key %q: HistoryAfter's %d records are not the last %d", key, len(got), left)
					}
				}
				latest, ok, err := topic.Latest(t.Context(), db, key)
				expect.OK(t, err)
				if !ok || !reflect.DeepEqual(latest, want[len(want)-1]) {
					t.Fatalf("key %q: Latest gave %+v, %v", key, latest, ok)
				}
				testdb.ExpectHistory(t, db, topic, key, latest.Version(), "")
				testdb.ExpectHistory(t, db, topic, key, math.MaxInt64, "")
			}
		})
	}
}

func TestAKeyWithoutRecords(t *testing.T) {
	db := streambedtest.Open(t)
	for range 2 { // before the topic exists, and after
		latest, ok, err := ledger.Latest(t.Context(), db, "")
		expect.OK(t, err)
		if ok || latest.Version() != 0 {
			t.Errorf("Latest gave version %d, %v", latest.Version(), ok)
		}
		testdb.ExpectHistory(t, db, ledger, "", 0, "")
		testdb.Write(t, db, ledger, stringMessage{NoKey: true, Value: "v"})
	}
}

func TestAKeysRecordIsHiddenUntilItsSync(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, appendAt(t.Context(), db, 0, "old"))
	hold := disk.HoldSyncs()
	defer hold.Release()
	result := make(chan error)
	go func() { result <- appendAt(t.Context(), db, 1, "new") }()
	<-hold.Waiting()
	testdb.ExpectHistory(t, db, ledger, "k", 0, "old")
	if latest, _, err := ledger.Latest(t.Context(), db, "k"); err != nil || latest.Value != "old" {
		t.Errorf("Latest gave %q, %v", latest.Value, err)
	}
	hold.Release()
	expect.OK(t, <-result)
	testdb.ExpectHistory(t, db, ledger, "k", 0, "old new")
}

func TestLookUpsThatAreRefused(t *testing.T) {
	db := streambedtest.Open(t)
	expect.OK(t, appendAt(t.Context(), db, 0, "v"))
	historyErr := func(ctx context.Context, db *streambed.DB, topic stringTopic, after streambed.Version) (last error) {
		for _, err := range topic.HistoryAfter(ctx, db, "k", after) {
			last = err
		}
		return last
	}
	refused := func(ctx context.Context, db *streambed.DB, topic stringTopic, kind error, words ...string) {
		t.Helper()
		_, _, err := topic.Latest(ctx, db, "k")
		expect.Error(t, err, kind, words...)
		expect.Error(t, historyErr(ctx, db, topic, 0), kind, words...)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	refused(ended, db, ledger, context.Canceled)
	refused(t.Context(), db, notices, streambed.ErrInvalid, "IndexKeys")
	refused(t.Context(), db, stringTopic{Name: "missing"}, streambed.ErrNotFound)
	refused(t.Context(), nil, ledger, streambed.ErrInvalid)
	expect.Error(t, historyErr(t.Context(), db, ledger, -1), streambed.ErrInvalid, "negative")
	expect.OK(t, db.Close())
	refused(t.Context(), db, ledger, streambed.ErrClosed)
}

func TestAnIndexedKeyCannotLeaveItsPartition(t *testing.T) {
	db := streambedtest.Open(t)
	topic := stringTopic{Name: "t", Config: streambed.TopicConfig{Partitions: 2, IndexKeys: true}}
	away := 1 - partition.Hash([]byte("k"), 2)
	expect.Error(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		_, err := topic.Write(tx, stringMessage{Key: "k", To: partition.At(away)})
		return err
	}), streambed.ErrInvalid, "Message.To")
	topic.Partitioner = func([]byte, int) int { return away }
	expect.Error(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return topic.Append(tx, "k", "") }),
		streambed.ErrInvalid, "Partitioner")
}

func TestHistoryGoesOnPastARecordThatCannotBeDecoded(t *testing.T) {
	db := streambedtest.Open(t)
	numbers := streambed.Topic[string, int64]{Name: ledger.Name, Config: ledger.Config}
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return numbers.Append(tx, "k", 1) }))
	for _, value := range []string{"short", "12345678", "short"} {
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			return testdb.RawTopic{Name: ledger.Name, Config: ledger.Config}.Append(tx, []byte("k"), []byte(value))
		}))
	}
	var got []string
	var undecodable *streambed.DecodeError
	for r, err := range numbers.History(t.Context(), db, "k") {
		got = append(got, fmt.Sprint(r.Version(), errors.As(err, &undecodable)))
	}
	if fmt.Sprint(got) != "[1 false 2 true 3 false 4 true]" {
		t.Errorf("the versions, and whether each failed, are %v", got)
	}
	if latest, ok, err := numbers.Latest(t.Context(), db, "k"); ok || latest.Version() != 4 || !errors.As(err, &undecodable) {
		t.Errorf("Latest gave version %d, %v, %v", latest.Version(), ok, err)
	}
}

func TestWhatHappensDuringAHistory(t *testing.T) {
	type during func(t *testing.T, db *streambed.DB, cancel func())
	for name, c := range map[string]struct {
		happen  during
		records int
		err     error
	}{
		"append": {func(t *testing.T, db *streambed.DB, _ func()) { testdb.Write(t, db, ledger, stringMessage{Key: "k"}) }, 3, nil},
		"cancel": {func(_ *testing.T, _ *streambed.DB, cancel func()) { cancel() }, 1, context.Canceled},
		"close":  {func(t *testing.T, db *streambed.DB, _ func()) { expect.OK(t, db.Close()) }, 1, streambed.ErrClosed},
		"delete": {func(t *testing.T, db *streambed.DB, _ func()) { expect.OK(t, db.DeleteTopic(t.Context(), "ledger")) }, 1, streambed.ErrNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			db := streambedtest.Open(t)
			testdb.Write(t, db, ledger, stringMessage{Key: "k"}, stringMessage{Key: "k"}, stringMessage{Key: "k"})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var failure error
			records := 0
			for _, err := range ledger.History(ctx, db, "k") {
				failure = err
				if err == nil {
					records++
					c.happen(t, db, cancel)
				}
			}
			if records != c.records || !errors.Is(failure, c.err) {
				t.Errorf("got %d records and %v, want %d and %v", records, failure, c.records, c.err)
			}
		})
	}
}

func TestARecreatedTopicHasNoHistory(t *testing.T) {
	db := streambedtest.Open(t)
	expect.OK(t, appendAt(t.Context(), db, 0, "old"))
	expect.OK(t, db.DeleteTopic(t.Context(), "ledger"))
	testdb.Write(t, db, ledger, stringMessage{Key: "other", Value: "other"})
	expect.OK(t, appendAt(t.Context(), db, 0, "new"))
	testdb.ExpectHistory(t, db, ledger, "k", 0, "new")
}

func TestATrimNeverLeavesASilentHoleInAHistory(t *testing.T) {
	// The key has the even offsets. The trims fall within and between pages of the index.
	for _, c := range []struct {
		afterRecords int
		before       int64
		want         error
	}{
		{10, 100, streambed.ErrTrimmed},
		{256, 600, streambed.ErrTrimmed},
		{256, 1000, streambed.ErrTrimmed},
		{10, 20, nil},
		{256, 512, nil},
		{500, 1000, nil},
	} {
		db := streambedtest.Open(t)
		messages := make([]stringMessage, 1000)
		for i := range messages {
			messages[i].Key = []string{"k", "other"}[i%2]
		}
		testdb.Write(t, db, ledger, messages...)
		var failure error
		records := 0
		for _, err := range ledger.History(t.Context(), db, "k") {
			failure = err
			if err != nil {
				break
			}
			records++
			if records == c.afterRecords {
				expect.OK(t, db.Trim(t.Context(), "ledger", streambed.Position{Offset: c.before}))
			}
		}
		if !errors.Is(failure, c.want) || c.want == nil && records != 500 {
			t.Errorf("%+v: got %d records and %v", c, records, failure)
		}
	}
}

func TestAHistoryEndsWithTheRecordThatReplacedItsRest(t *testing.T) {
	db := streambedtest.Open(t)
	topic := stringTopic{Name: "t", Config: streambed.TopicConfig{IndexKeys: true, Compact: true}}
	testdb.Write(t, db, topic, stringMessage{Key: "k", Value: "1"}, stringMessage{Key: "k", Value: "2"})
	got := ""
	for r, err := range topic.History(t.Context(), db, "k") {
		expect.OK(t, err)
		got += r.Value
		if got == "1" {
			testdb.Write(t, db, topic, stringMessage{Key: "k", Value: "3"})
			expect.OK(t, db.Compact(t.Context(), "t"))
		}
	}
	if got != "13" {
		t.Errorf("got the values %s, want 1 and 3", got)
	}
}
