package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/streambed/streambed/streams"
)

const busiestDays = 5

func (t tables) report(v *streams.View, out, warnings io.Writer) error {
	states, err := ranked(v, t.byState, func(sum Totals) int64 { return sum.Flights })
	if err != nil {
		return err
	}
	days, err := ranked(v, t.byDay, func(count int64) int64 { return count })
	if err != nil {
		return err
	}

	lines := [][]string{{"state", "flights", "total delay"}}
	for _, row := range states {
		lines = append(lines, []string{row.Key, fmt.Sprint(row.Value.Flights), fmt.Sprint(row.Value.DelayMinutes)})
	}
	lines = append(lines, nil, []string{"day", "origin", "flights"})
	for _, row := range days[:min(busiestDays, len(days))] {
		lines = append(lines, []string{row.Key.Start.Format(time.DateOnly), row.Key.Key, fmt.Sprint(row.Value)})
	}
	if err := csv.NewWriter(out).WriteAll(lines); err != nil {
		return err
	}
	return t.reportUnjoined(v, warnings)
}

// reportUnjoined names the origins that the join found no airport for.
func (t tables) reportUnjoined(v *streams.View, warnings io.Writer) error {
	for origin, err := range t.unknown.All(v) {
		if err != nil {
			return err
		}
		fmt.Fprintf(warnings, "flights: no airport has the code %q, so the states leave out %d of the flights\n",
			origin.Key, origin.Value)
	}
	return nil
}

// ranked returns a table's rows, largest first. Ties stay in the order of their keys.
func ranked[K, V any](v *streams.View, table streams.KTable[K, V], size func(V) int64) ([]streams.Row[K, V], error) {
	var rows []streams.Row[K, V]
	for row, err := range table.All(v) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b streams.Row[K, V]) int { return cmp.Compare(size(b.Value), size(a.Value)) })
	return rows, nil
}
