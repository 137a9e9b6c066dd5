package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"time"
)

// results are all that the table and the chart are made from.
type results struct {
	Quick    bool
	Events   int // of NEXMark
	Versions map[system]string
	Rows     map[string]map[string]series // by row, then contender
}

// A series is a contender's samples in one row.
type series struct {
	At      time.Time // the same for contenders that took turns
	Machine string    `json:",omitempty"`
	Result  digest    `json:",omitzero"` // of a NEXMark query
	Samples []sample  `json:",omitempty"`
	Missing string    `json:",omitempty"` // why there are none
}

// loadResults returns empty results if there is no such file.
func loadResults(file string) (*results, error) {
	res := &results{Versions: map[system]string{}, Rows: map[string]map[string]series{}}
	data, err := os.ReadFile(file)
	if errors.Is(err, os.ErrNotExist) {
		return res, nil
	}
	if err == nil {
		err = json.Unmarshal(data, res)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", file, err)
	}
	return res, nil
}

func (res *results) hasNexmark() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(res.Rows)), isNexmark)
}

// admit notes the size of samples that are about to be added, unless those at hand had another.
// Without NEXMark among them, events is zero.
func (res *results) admit(quick bool, events int) error {
	if len(res.Rows) > 0 && res.Quick != quick {
		return errors.New("quick and full runs cannot share a results file: change -quick, or name another file")
	}
	if events != 0 && res.hasNexmark() && res.Events != events {
		return fmt.Errorf("the results have NEXMark on %d events, not %d: change -events, or name another file", res.Events, events)
	}
	res.Quick = quick
	res.Events = cmp.Or(events, res.Events)
	return nil
}

// merge adds the results in another file. Where both have a contender, the later samples stay.
func (res *results) merge(file string) error {
	other, err := loadResults(file)
	if err != nil {
		return err
	}
	if len(other.Rows) == 0 {
		return fmt.Errorf("there are no results in %s to merge", file)
	}
	if err := res.admit(other.Quick, other.Events); err != nil {
		return fmt.Errorf("merging %s: %w", file, err)
	}
	maps.Copy(res.Versions, other.Versions)
	for row, contenders := range other.Rows {
		for name, theirs := range contenders {
			own, ok := res.Rows[row][name]
			if !ok || theirs.At.After(own.At) && !theirs.skipped() || own.skipped() {
				res.set(row, name, theirs)
			}
		}
	}
	return nil
}

// skipped says that the contender could not be tried, as opposed to having failed.
func (s series) skipped() bool { return s.Missing == errNoJava.Error() }

// disagreement returns an error if ours and Flink both have results in a row, and they differ.
func (res *results) disagreement(row string) error {
	our := res.Rows[row][string(ours)].Result
	their := res.Rows[row][string(flink)].Result
	if our == their || our == (digest{}) || their == (digest{}) {
		return nil
	}
	return fmt.Errorf("the results of %s differ: ours are %+v, and Flink's %+v", row, our, their)
}

func (res *results) set(row, contender string, s series) {
	if res.Rows[row] == nil {
		res.Rows[row] = map[string]series{}
	}
	res.Rows[row][contender] = s
}

// save replaces the file in one step, so that an interrupt cannot lose earlier rows.
func (res *results) save(file string) error {
	if file == "" {
		return nil
	}
	data, err := json.MarshalIndent(res, "", "\t")
	if err != nil {
		return err
	}
	if err := os.WriteFile(file+".new", append(data, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// quantile interpolates between the two nearest values. It is NaN if there are none.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	whole, fraction := math.Modf(q * float64(len(sorted)-1))
	below := sorted[int(whole)]
	above := sorted[min(int(whole)+1, len(sorted)-1)]
	return below + fraction*(above-below)
}

// A figure is the median of one metric of a series, or the reason that there is none.
type figure struct {
	value   float64
	metric  metric
	missing string
}

func (s series) figure(m metric) figure {
	var values []float64
	for _, sample := range s.Samples {
		if v, ok := sample[m]; ok {
			values = append(values, v)
		}
	}
	if len(values) == 0 {
		return figure{missing: cmp.Or(s.Missing, "not measured")}
	}
	return figure{value: quantile(values, 0.5), metric: m}
}

// A comparison is a line with its figures.
type comparison struct {
	line
	ourFigure, peerFigure figure
	apart                 bool // the two are from different runs
}

// compare returns the lines of every row that has been measured.
func (res *results) compare(rows []row) (comparisons []comparison) {
	for _, r := range rows {
		measured := res.Rows[r.name]
		if measured == nil {
			continue
		}
		for _, l := range r.lines {
			c := comparison{line: l, ourFigure: measured[l.ours].figure(l.metric)}
			if l.peer != "" {
				c.peerFigure = measured[l.peer].figure(cmp.Or(l.peerMetric, l.metric))
				c.apart = c.complete() && !measured[l.ours].At.Equal(measured[l.peer].At)
			}
			if res.disagreement(r.name) != nil {
				c.ourFigure = figure{missing: "results differ"}
				c.peerFigure = c.ourFigure
				c.apart = false
			}
			comparisons = append(comparisons, c)
		}
	}
	return append(comparisons, summarize(comparisons)...)
}

func (c comparison) complete() bool { return c.ourFigure.missing == "" && c.peerFigure.missing == "" }

// score is what the target bounds: the ratio, or our figure if there is no peer.
func (c comparison) score() float64 {
	switch {
	case c.peer == "":
		return c.ourFigure.value
	case c.sooner:
		return c.peerFigure.value / c.ourFigure.value
	}
	return c.ourFigure.value / c.peerFigure.value
}

func (c comparison) judged() bool { return c.complete() && c.target != target{} }

func (c comparison) met() bool {
	if c.target.atMost {
		return c.score() <= c.target.value || c.target.orAtMost != 0 && c.ourFigure.value <= c.target.orAtMost
	}
	return c.score() >= c.target.value
}
