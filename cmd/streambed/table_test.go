package main

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

func init() {
	fixtures["tables"] = buildTables
	fixtures["stocked"] = buildStocked
	fixtures["logged"] = buildLogged
	fixtures["pushed"] = buildPushed
}

func TestTheNotesOfATableShowItsBackfill(t *testing.T) {
	index := admin.Store{Readable: true, Indexes: "items", Backfill: &streams.BackfillStats{}}
	expect.Equal(t, tableNotes(index), "backfilling; of items")
	index.Backfill.Done, index.Backfill.Total = 3, 8
	expect.Equal(t, tableNotes(index), "backfilling, 3 of 8; of items")
}

// buildStocked runs the application stock, whose table has an index.
func buildStocked(ctx context.Context, db *streambed.DB) error {
	items := streambed.Topic[string, string]{Name: "items", Config: streambed.TopicConfig{Partitions: 1}}
	var messages []streambed.Message[string, string]
	for _, item := range [][2]string{{"tea", "top"}, {"jam", "top"}, {"oil", "low"}, {"wax", "\x1b[2J"}} {
		messages = append(messages, streambed.Message[string, string]{Key: item[0], Value: item[1], Time: time.UnixMilli(0)})
	}
	if err := writeMessages(ctx, db, items, messages...); err != nil {
		return err
	}
	stock := streams.New("stock")
	streams.Index(streams.Table(stock, items), "by-shelf", func(_, shelf string) string { return shelf })
	app, err := streams.Start(ctx, db, stock, nil)
	if err != nil {
		return err
	}
	return errors.Join(app.CatchUp(ctx), app.Close())
}

// buildLogged runs the application audit, which has a changelog, over the compacted topic roles.
func buildLogged(ctx context.Context, db *streambed.DB) error {
	roles := streambed.Topic[string, string]{Name: "roles", Config: streambed.TopicConfig{Compact: true}}
	if err := writeMessages(ctx, db, roles, streambed.Message[string, string]{Key: "ada", Value: "admin"}); err != nil {
		return err
	}
	audit := streams.New("audit")
	streams.From(audit, roles).GroupByKey().Count("counts", streams.Changelog())
	app, err := streams.Start(ctx, db, audit, nil)
	if err != nil {
		return err
	}
	return errors.Join(app.CatchUp(ctx), app.Close())
}

// buildPushed leaves what a push of every topic does before it has sent a record.
func buildPushed(ctx context.Context, db *streambed.DB) error {
	return access.Engine(db).Groups().SetHolding(ctx, "push-far", group.Holding{Kind: group.Push, All: true})
}

// buildTables runs the applications shop, with a few rows, and big, with several pages.
func buildTables(ctx context.Context, db *streambed.DB) error {
	type message = streambed.Message[string, int64]
	topic := func(name string) streambed.Topic[string, int64] {
		return streambed.Topic[string, int64]{Name: name, Config: streambed.TopicConfig{Partitions: 1}}
	}
	at := func(key string, value int64, minute int) message {
		return message{Key: key, Value: value, Time: time.Date(2026, 1, 2, 12, minute, 0, 0, time.UTC)}
	}
	withdrawn := at("tea", 0, 1)
	withdrawn.Tombstone = true
	input := map[string][]message{
		"orders": {at("ada", 9007199254740993, 0), at("bob", -5, 1), at("ada", 1, 12), at("\x1b[2J", 7, 13)},
		"prices": {at("tea", 3, 0), withdrawn, at("tea", 4, 2)},
	}
	for i := range 2500 {
		input["numbers"] = append(input["numbers"], at(fmt.Sprintf("k%04d", i), int64(i), 0))
	}
	for name, messages := range input {
		p, err := producer.New(db, topic(name), nil)
		if err != nil {
			return err
		}
		_, err = p.SendBatch(ctx, messages...)
		if err := errors.Join(err, p.Close()); err != nil {
			return err
		}
	}

	shop := streams.New("shop")
	big := streams.New("big")
	orders := streams.From(shop, topic("orders"))
	orders.GroupByKey().Reduce("totals", func(a, b int64) int64 { return a + b })
	streams.GroupBy(orders, func(_ string, amount int64) int64 { return amount }).Count("by-amount")
	streams.Window(orders.GroupByKey(), streams.Tumbling(10*time.Minute, 0)).Count("visits")
	streams.VersionedTable(shop, topic("prices"), time.Hour)
	streams.NewTimers[string](shop, "reminders", streams.WallTime)
	streams.Table(big, topic("numbers"))
	streams.Table(big, topic("nothing"))
	for _, topology := range []*streams.Topology{shop, big} {
		app, err := streams.Start(ctx, db, topology, nil)
		if err != nil {
			return err
		}
		if err := errors.Join(app.CatchUp(ctx), app.Close()); err != nil {
			return err
		}
	}
	return nil
}
