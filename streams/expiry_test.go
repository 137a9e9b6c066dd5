package streams_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type textStore = streams.KeyValueStore[string, string]

var cartsChangelog = topic[string, string]("app-carts-changelog", 1)

// expiringCarts appends each value to its key's row, and forwards that. The value "?" only reads.
func expiringCarts(kind streams.TimeKind, d time.Duration) (*streams.Topology, textStore) {
	topology := streams.New("app")
	carts := streams.NewKeyValueStore[string, string](topology, "carts", streams.ExpireAfter(kind, d), streams.Changelog())
	in := streams.From(topology, input)
	streams.Process(in, "shop", func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
		if r.Tombstone {
			return carts.Delete(c, r.Key)
		}
		cart, _, err := carts.Get(c, r.Key)
		c.Forward(r.Key, cart+r.Value)
		if r.Value == "?" {
			return err
		}
		return errors.Join(err, carts.Put(c, r.Key, cart+r.Value))
	}, streams.Uses(carts), streams.Changelog()).To(output)
	failingOn(in, "bad")
	return topology, carts
}

// storedRows returns a store as a script, and checks that Get agrees for the keys a to c.
func storedRows(t *testing.T, from streams.State, s textStore) string {
	t.Helper()
	var listed, found []string
	for row, err := range s.All(from) {
		expect.OK(t, err)
		listed = append(listed, row.Key+"="+row.Value)
	}
	for _, key := range []string{"a", "b", "c"} {
		value, ok, err := s.Get(from, key)
		expect.OK(t, err)
		if ok {
			found = append(found, key+"="+value)
		}
	}
	expect.Equal(t, found, listed, "what Get finds")
	return strings.Join(listed, " ")
}

// loggedRows returns the rows that the changelog adds up to.
func loggedRows(t *testing.T, db *streambed.DB) string {
	t.Helper()
	logged := map[string]string{}
	for r, err := range cartsChangelog.ScanAll(t.Context(), db) {
		expect.OK(t, err)
		logged[r.Key] = r.Value
		if r.Tombstone {
			delete(logged, r.Key)
		}
	}
	return fmt.Sprint(logged)
}

func TestRowsExpireInStreamTime(t *testing.T) {
	db := streambedtest.Open(t)
	topology, carts := expiringCarts(streams.StreamTime, 10*time.Millisecond)
	feed(t, db, input, "a=1@1 b=1@2 c=1@3 c=-@4 a=2@10 b=bad@11 b=?@11 b=?@12 c=2@12")
	app := caughtUp(t, db, topology, &streams.Options{OnFailure: streams.Skip, MaxRoundRecords: 1})
	expect.Equal(t, written(t, db, output), "a=1@1 b=1@2 c=1@3 a=12@10 b=1?@11 b=?@12 c=2@12")
	for _, step := range []struct {
		to           int64
		rows, logged string
		entries      int
	}{{19, "a=12 c=2", "map[a:12 c:2]", 4}, {20, "c=2", "map[c:2]", 2}, {22, "", "map[]", 0}} {
		expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(step.to)))
		expect.Equal(t, storedRows(t, app, carts), step.rows)
		expect.Equal(t, loggedRows(t, db), step.logged)
		expect.Equal(t, keyedEntries(t, db, "carts"), step.entries, "the entries on disk")
	}
}

func TestRowsExpireInWallTime(t *testing.T) {
	clock := streambedtest.NewClock(time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	topology, carts := expiringCarts(streams.WallTime, time.Minute)
	feed(t, db, input, "a=1 b=1")
	app := caughtUp(t, db, topology, nil)
	clock.Advance(30 * time.Second)
	feed(t, db, input, "b=2")
	expect.OK(t, errors.Join(app.CatchUp(t.Context()), app.Close()))

	// Nothing removes a row while the application is stopped.
	clock.Advance(30*time.Second - time.Millisecond)
	expect.Equal(t, storedRows(t, app, carts), "a=1 b=12")
	clock.Advance(time.Millisecond)
	expect.Equal(t, storedRows(t, app, carts), "b=12")

	feed(t, db, input, "a=? b=?")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "a=1 b=1 b=12 a=? b=12?")
	expect.Equal(t, loggedRows(t, db), "map[b:12]")

	// The clock alone wakes the application.
	clock.Advance(30 * time.Second)
	for r, err := range db.Follow(t.Context(), streambed.Seq{}, cartsChangelog.Name) {
		expect.OK(t, err)
		if r.Tombstone && string(r.Key) == "b" {
			break
		}
	}
	expect.Equal(t, keyedEntries(t, db, "carts"), 0, "the entries on disk")
}

func TestRowsThatAreRebuiltFromAChangelogExpire(t *testing.T) {
	old, db := streambedtest.Open(t), streambedtest.Open(t)
	topology, carts := expiringCarts(streams.StreamTime, 10*time.Millisecond)
	feed(t, old, input, "a=1@1 b=1@2 a=2@8")
	caughtUp(t, old, topology, &streams.Options{MaxRoundRecords: 1})
	feed(t, db, input, written(t, old, input))
	expect.OK(t, db.ResetGroup(t.Context(), "app", input.Name, streambed.Latest()))
	// The copies are not compacted yet, so they have both values of a.
	for _, name := range []string{"carts", "shop"} {
		raw := topic[[]byte, []byte]("app-"+name+"-changelog", 1)
		raw.Config.Compact = true
		for _, r := range scan(t, old, raw) {
			send(t, db, raw, r.Message)
		}
	}
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, storedRows(t, app, carts), "a=12 b=1")
	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(17)))
	expect.Equal(t, storedRows(t, app, carts), "a=12")
	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(18)))
	expect.Equal(t, keyedEntries(t, db, "carts"), 0, "the entries on disk")
}

// A timer fails, and so stops the application after the watermark has passed rows that are not yet removed.
func TestATimerSeesTheRowsOfItsOwnTime(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	carts := streams.NewKeyValueStore[string, string](topology, "carts", streams.ExpireAfter(streams.StreamTime, 10*time.Millisecond))
	timers := streams.NewTimers[string](topology, "timers", streams.StreamTime)
	reminders := streams.Process(streams.From(topology, input), "shop", func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
		return errors.Join(carts.Put(c, r.Key, r.Value), timers.Set(c, r.Key, r.Time.Add(propMillis(int64(propNumber(r.Value))))))
	}, streams.Uses(carts), streams.OnTimer(timers, func(c *streams.Context[string, string], key string, _ time.Time) error {
		_, ok, err := carts.Get(c, key)
		c.Forward(key, fmt.Sprint(key, " ", ok))
		return err
	}))
	failingOn(reminders, "c ").To(output)
	feed(t, db, input, "a=9@1 b=10@1 c=50@1")
	app := caughtUp(t, db, topology, nil)
	expect.ErrorText(t, app.AdvanceTo(t.Context(), time.UnixMilli(1000)), "refused")
	expect.Equal(t, written(t, db, output), "a=a true@10 b=b false@11")
	expect.Equal(t, keyedEntries(t, db, "carts"), 6, "the entries on disk")
	expect.Equal(t, storedRows(t, app, carts), "")
}

func TestAnExpiryIsCheckedAndRecorded(t *testing.T) {
	db := streambedtest.Open(t)
	topology, _ := expiringCarts(streams.StreamTime, time.Second)
	feed(t, db, input, "a=1@1")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	for _, c := range []struct {
		kind  streams.TimeKind
		after time.Duration
		is    error
		cause string
	}{
		{streams.StreamTime, time.Minute, streams.ErrChanged, "expiry after 60000 ms of stream time"},
		{streams.WallTime, time.Second, streams.ErrChanged, "of wall time"},
		{streams.StreamTime, streambed.Forever, streams.ErrChanged, "expiry after 1000 ms"},
		{streams.StreamTime, 0, streambed.ErrInvalid, "ExpireAfter is 0s"},
		{0, time.Second, streambed.ErrInvalid, "kind of time"},
	} {
		topology, _ := expiringCarts(c.kind, c.after)
		_, err := streams.Start(t.Context(), db, topology, nil)
		expect.Error(t, err, c.is, c.cause)
	}
}
