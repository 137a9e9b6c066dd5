package streams_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

// A confFile is a topology and its cases: see testdata/conformance/README.md.
type confFile struct {
	Name       string
	Params     confParams
	Compare    string
	Timestamps bool
	IgnoreKey  *string
	Cases      []confCase
}

type confParams struct {
	Join                                      string
	KeepLast                                  int
	Size, Advance, Grace, Gap, TimeDifference int64
	Before, After                             int64
	Interval, HistoryRetention, TimeLimit     int64
}

type confCase struct {
	Seed          json.RawMessage
	Input, Output []confRecord
}

type confRecord struct {
	Topic      string
	Key, Value *string
	TS         int64
	Start, End *int64
	After      int
}

func (r confRecord) row() string {
	row := r.Topic + " " + confQuote(r.Key)
	if r.Start != nil && r.End != nil {
		row += fmt.Sprintf(" %d..%d", *r.Start, *r.End)
	}
	return row
}

func (r confRecord) String() string {
	return fmt.Sprintf("%s = %s @%d", r.row(), confQuote(r.Value), r.TS)
}

func confQuote(s *string) string {
	if s == nil {
		return "null"
	}
	return strconv.Quote(*s)
}

func TestConformance(t *testing.T) {
	files, err := confLoad(cmp.Or(os.Getenv("STREAMBED_CONFORMANCE"), filepath.Join("testdata", "conformance")))
	expect.OK(t, err)
	for _, mode := range confModes {
		t.Run(mode.name, func(t *testing.T) {
			t.Parallel()
			for _, f := range files {
				t.Run(f.Name, func(t *testing.T) {
					t.Parallel()
					for i, got := range confPlay(t, mode, f) {
						t.Run(string(f.Cases[i].Seed), func(t *testing.T) { expect.OK(t, f.compare(f.Cases[i], got)) })
					}
				})
			}
		})
	}
}

// confLoad reads a folder, and refuses one that would test less than it seems to.
func confLoad(dir string) (files []confFile, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		var f confFile
		switch err := json.Unmarshal(data, &f); {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		case confTopologies[f.Name] == nil:
			return nil, fmt.Errorf("%s: unknown topology %q", entry.Name(), f.Name)
		case len(f.Cases) == 0:
			return nil, fmt.Errorf("%s: no cases", entry.Name())
		}
		files = append(files, f)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s: no cases", dir)
	}
	return files, nil
}

// compare returns the first way in which got departs from the recording.
func (f confFile) compare(c confCase, got []confRecord) error {
	got = slices.DeleteFunc(slices.Clone(got), func(r confRecord) bool {
		return f.IgnoreKey != nil && r.Key != nil && *r.Key == *f.IgnoreKey
	})
	var view func(outputs []confRecord, input int) []string
	switch f.Compare {
	case "stream":
		view = confCausedBy
	case "table":
		view = f.tableAfter
	case "multiset":
		return confDiffer(slices.Sorted(slices.Values(confLines(got))), slices.Sorted(slices.Values(confLines(c.Output))))
	default:
		return fmt.Errorf("unknown comparison %q", f.Compare)
	}
	if slices.ContainsFunc(c.Output, func(r confRecord) bool { return r.After < 0 || r.After >= len(c.Input) }) {
		return errors.New("a recorded output follows no input")
	}
	for i, in := range c.Input {
		if err := confDiffer(view(got, i), view(c.Output, i)); err != nil {
			return fmt.Errorf("after input %d (%v):%w", i, in, err)
		}
	}
	return nil
}

// confCausedBy lists one input's outputs by row, keeping each row's own order.
func confCausedBy(outputs []confRecord, input int) []string {
	var caused []confRecord
	for _, r := range outputs {
		if r.After == input {
			caused = append(caused, r)
		}
	}
	slices.SortStableFunc(caused, func(a, b confRecord) int { return cmp.Compare(a.row(), b.row()) })
	return confLines(caused)
}

func (f confFile) tableAfter(outputs []confRecord, input int) []string {
	table := map[string]confRecord{}
	for _, r := range outputs {
		if !f.Timestamps {
			r.TS = 0
		}
		switch {
		case r.After > input:
		case r.Value == nil:
			delete(table, r.row())
		default:
			table[r.row()] = r
		}
	}
	return slices.Sorted(slices.Values(confLines(slices.Collect(maps.Values(table)))))
}

func confLines(records []confRecord) (lines []string) {
	for _, r := range records {
		lines = append(lines, r.String())
	}
	return lines
}

func confDiffer(got, want []string) error {
	if slices.Equal(got, want) {
		return nil
	}
	return fmt.Errorf("\n got %s\nwant %s", strings.Join(got, "; "), strings.Join(want, "; "))
}
