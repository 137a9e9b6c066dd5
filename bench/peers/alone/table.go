package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

const rowBytes = 1024

var touches = streambed.Topic[int64, int64]{Name: "touches", Config: streambed.TopicConfig{Partitions: 8}}

// largeTable grows a table to ten times its cache, and updates a random row for each that it adds.
// It is the work of BenchmarkLargeTable. A row's first byte counts its updates.
func largeTable(ctx context.Context, j job) (a answer, err error) {
	const noiseBytes = 1 << 20
	noise := make([]byte, noiseBytes+rowBytes)
	if _, err := rand.NewChaCha8([32]byte{}).Read(noise); err != nil {
		return a, err
	}
	t := streams.New("large")
	rows := streams.Aggregate(streams.From(t, touches).GroupByKey(), "rows", func(key, _ int64, row []byte) []byte {
		if row == nil {
			row = slices.Clone(noise[key*7919%noiseBytes:][:rowBytes])
			row[0] = 0
		}
		row[0]++
		return row
	})
	db, err := streambed.Open(j.Scratch, nil)
	if err != nil {
		return a, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	rowsInCache := int64(j.Records / 10)
	app, err := streams.Start(ctx, db, t, &streams.Options{CacheBytes: rowsInCache * rowBytes})
	if err != nil {
		return a, err
	}
	began := time.Now()
	if err := touchAll(ctx, db, app, int64(j.Records), rowsInCache); err != nil {
		return a, err
	}
	elapsed := time.Since(began)
	peak, err := statusMiB("VmHWM")
	if err != nil {
		return a, err
	}
	a.Sample = map[string]float64{"records/s": 2 * float64(j.Records) / elapsed.Seconds(), "MiB": peak}
	a.Found = make([]digest, 1)
	for row, err := range rows.All(app) {
		if err != nil {
			return a, err
		}
		a.Found[0].Records++
		a.Found[0].Sum += int(row.Value[0])
	}
	return a, nil
}

// touchAll waits for the application each time that it has added so many rows.
func touchAll(ctx context.Context, db *streambed.DB, app *streams.App, rows, waitEvery int64) error {
	p, err := producer.New(db, touches, nil)
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 0))
	for newest := range rows {
		for _, key := range []int64{newest, random.Int64N(newest + 1)} {
			if _, err := p.Enqueue(ctx, streambed.Message[int64, int64]{Key: key}); err != nil {
				return err
			}
		}
		if added := newest + 1; added%waitEvery == 0 || added == rows {
			if err := errors.Join(p.Flush(ctx), app.CatchUp(ctx)); err != nil {
				return err
			}
		}
	}
	return nil
}
