package streams_test

import (
	"errors"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func compacted(name string) streambed.Topic[string, string] {
	return streambed.Topic[string, string]{Name: name, Config: streambed.TopicConfig{Partitions: 1, Compact: true}}
}

func ownerOf(t *testing.T, db *streambed.DB, name string) string {
	t.Helper()
	info, err := db.DescribeTopic(name)
	expect.OK(t, err)
	return info.Owner
}

func tabling(app, store string, opts ...streams.Option) *streams.Topology {
	topology := streams.New(app)
	streams.From(topology, input).ToTable(store, opts...)
	return topology
}

func TestAUsersTopicIsNeverTakenForAChangelog(t *testing.T) {
	mine := compacted("app-in-changelog")
	for _, hasRun := range []bool{false, true} {
		db := streambedtest.Open(t)
		feed(t, db, mine, "a=mine")
		if hasRun {
			feed(t, db, input, "b=x")
			expect.OK(t, caughtUp(t, db, tabling("app", "in"), nil).Close())
		}
		for _, onChange := range []streams.OnChange{streams.Refuse, streams.Reprocess, streams.StartEmpty, streams.KeepRows} {
			_, err := streams.Start(t.Context(), db, tabling("app", "in", streams.Changelog()), &streams.Options{OnChange: onChange})
			expect.Error(t, err, streambed.ErrInvalid, "app-in-changelog", "rename the store")
		}
		if hasRun {
			expect.OK(t, streams.Reset(t.Context(), db, "app"))
		}
		expect.Equal(t, written(t, db, mine), "a=mine", "the user's topic")
		expect.Equal(t, ownerOf(t, db, mine.Name), "", "its owner")
	}
}

func TestAChangelogBelongsToOneStore(t *testing.T) {
	db := streambedtest.Open(t)
	shared := compacted("shop-eu-totals-changelog")
	feed(t, db, input, "a=x")
	expect.Equal(t, written(t, db, shared), "", "before it has a writer") // the reader creates it
	expect.OK(t, caughtUp(t, db, tabling("shop-eu", "totals", streams.Changelog()), nil).Close())
	expect.Equal(t, ownerOf(t, db, shared.Name), "shop-eu", "owner")

	_, err := streams.Start(t.Context(), db, tabling("shop", "eu-totals", streams.Changelog()), nil)
	expect.Error(t, err, streambed.ErrInvalid, "store totals of application shop-eu")
	_, err = producer.New(db, shared, nil)
	expect.Error(t, err, streambed.ErrInvalid, "store totals of application shop-eu")

	expect.OK(t, caughtUp(t, db, tabling("shop", "eu-totals"), nil).Close())
	changed := streams.New("shop")
	streams.From(changed, input).GroupByKey().Count("eu-totals")
	for _, onChange := range []streams.OnChange{streams.StartEmpty, streams.Reprocess} {
		expect.OK(t, caughtUp(t, db, changed, &streams.Options{OnChange: onChange}).Close())
	}
	expect.OK(t, streams.Reset(t.Context(), db, "shop"))
	expect.Equal(t, written(t, db, shared), "a=x", "the other's changelog")

	expect.OK(t, streams.Reset(t.Context(), db, "shop-eu"))
	_, err = db.DescribeTopic(shared.Name)
	expect.Error(t, err, streambed.ErrNotFound)
}

func TestATopicThatToWritesIsTheUsers(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	feed(t, db, input, "a=x")
	rows := streams.From(topology, input).ToTable("rows").ToStream()
	sinks := []streambed.Topic[string, string]{compacted("app-rows-changelog"), compacted("app-dead-letters")}
	for _, sink := range sinks {
		rows.To(sink)
	}
	expect.OK(t, caughtUp(t, db, topology, &streams.Options{OnFailure: streams.DeadLetter}).Close())
	expect.OK(t, streams.Reset(t.Context(), db, "app"))
	for _, sink := range sinks {
		expect.Equal(t, written(t, db, sink), "a=x", sink.Name)
		expect.Equal(t, ownerOf(t, db, sink.Name), "", "its owner")
	}
}

func TestDeadLettersGoToAUsersTopicOnlyByName(t *testing.T) {
	db := streambedtest.Open(t)
	mine := topic[string, string]("app-dead-letters", 1)
	feed(t, db, input, "a=bad")
	feed(t, db, mine, "b=mine")
	failing := func(app string) *streams.Topology {
		topology := streams.New(app)
		streams.From(topology, input).ForEach(func(_, _ string) error { return errors.New("no") })
		return topology
	}
	_, err := streams.Start(t.Context(), db, failing("app"), &streams.Options{OnFailure: streams.DeadLetter})
	expect.Error(t, err, streambed.ErrInvalid, mine.Name, "DeadLetterTopic")
	caughtUp(t, db, failing("app"), &streams.Options{OnFailure: streams.DeadLetter, DeadLetterTopic: mine.Name})
	expect.Equal(t, written(t, db, mine), "b=mine a=bad", "the user's topic")
	expect.Equal(t, ownerOf(t, db, mine.Name), "", "its owner")

	caughtUp(t, db, failing("other"), &streams.Options{OnFailure: streams.DeadLetter})
	expect.Equal(t, ownerOf(t, db, "other-dead-letters"), "other", "the owner of a new one")
}

func TestASourcesSettingsChangeNoTopic(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	feed(t, db, input, "a=x")
	expect.OK(t, db.CreateTopic(t.Context(), output.Name, output.Config))
	shortInput, shortOutput := input, output
	shortInput.Config.RetainFor, shortOutput.Config.RetainFor = time.Hour, time.Hour
	streams.From(topology, shortInput).To(output)
	streams.Table(topology, shortOutput)
	caughtUp(t, db, topology, nil)
	topics, err := db.Topics()
	expect.OK(t, err)
	for _, info := range topics {
		expect.Equal(t, info.Config.RetainFor, streambed.Forever, "the retention of "+info.Name)
	}
}

func TestAStoreKnowsItsTopicsByID(t *testing.T) {
	staging := topic[string, string]("staging", 1)
	production := streambed.Topic[string, string]{Name: "production"}
	counting := func(first streambed.Topic[string, string], others ...streambed.Topic[string, string],
	) (*streams.Topology, streams.KTable[string, int64]) {
		topology := streams.New("app")
		records := streams.From(topology, first)
		for _, other := range others {
			records = records.Merge(streams.From(topology, other))
		}
		return topology, records.GroupByKey().Count("counts")
	}
	// Each has the application count two records that the last topology does not read.
	for problem, history := range map[string]func(*streambed.DB){
		"staging, which does not feed it": func(db *streambed.DB) {
			topology, _ := counting(staging)
			feed(t, db, staging, "a=x a=x")
			expect.OK(t, caughtUp(t, db, topology, nil).Close())
		},
		"topic staging, which": func(db *streambed.DB) {
			topology, _ := counting(staging, production)
			feed(t, db, staging, "a=x a=x")
			expect.OK(t, caughtUp(t, db, topology, nil).Close())
		},
		"production that has since been deleted": func(db *streambed.DB) {
			topology, _ := counting(production)
			app := caughtUp(t, db, topology, nil) // before the topic exists
			feed(t, db, production, "a=x a=x")
			expect.OK(t, errors.Join(app.CatchUp(t.Context()), app.Close(), db.DeleteTopic(t.Context(), production.Name)))
		},
	} {
		for onChange, want := range map[streams.OnChange]string{streams.Reprocess: "a=1", streams.StartEmpty: "a=1", streams.KeepRows: "a=3"} {
			db := streambedtest.Open(t)
			history(db)
			topology, counts := counting(production)
			feed(t, db, production, "a=x")
			_, err := streams.Start(t.Context(), db, topology, nil)
			expect.Error(t, err, streams.ErrChanged, problem, "KeepRows")
			expect.OK(t, caughtUp(t, db, topology, &streams.Options{OnChange: onChange}).Close())
			expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), counts), want, "counts")
		}
	}
}

func TestKeepRowsKeepsNoStoreThatHasChanged(t *testing.T) {
	db := streambedtest.Open(t)
	feed(t, db, input, "a=x")
	expect.OK(t, caughtUp(t, db, tabling("app", "counts"), nil).Close())
	changed, _ := counting()
	_, err := streams.Start(t.Context(), db, changed, &streams.Options{OnChange: streams.KeepRows})
	expect.Error(t, err, streams.ErrChanged, "Reprocess or StartEmpty")
}

func TestAnApplicationsGroupMovesOnlyForward(t *testing.T) {
	ctx := t.Context()
	db := streambedtest.Open(t)
	topology, counts := counting()
	feed(t, db, input, "a=x a=x")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	feed(t, db, input, "a=bad a=x")
	for _, to := range []streambed.Start{streambed.Earliest(), streambed.AtOffset(1), streambed.AtTime(time.UnixMilli(0))} {
		expect.Error(t, db.ResetGroup(ctx, "app", input.Name, to), streambed.ErrInvalid, "twice", "streams.Reset")
	}
	expect.OK(t, db.ResetGroup(ctx, "app", input.Name, streambed.AtOffset(3)))
	expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), counts), "a=3", "counts")
}
