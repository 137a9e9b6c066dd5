package main

// This file turns the two input files into messages. It has nothing to teach
// about Streambed.

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

func readInput(flightsPath, airportsPath string) (*input, error) {
	f, flightsErr := readFile(flightsPath, parseFlights)
	a, airportsErr := readFile(airportsPath, parseAirports)
	return &input{flights: f, airports: a}, errors.Join(flightsErr, airportsErr)
}

func readFile[T any](path string, parse func(text []byte) ([]T, error)) ([]T, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// The decoder puts U+FFFD in place of bad bytes.
	text, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	if bad := bytes.IndexAny(text, "\ufffd\x00"); bad >= 0 {
		return nil, fmt.Errorf("%s: line %d has bytes that are not text; save it as UTF-8", path, lineAt(text, int64(bad)))
	}
	rows, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s has no rows", path)
	}
	return rows, nil
}

func lineAt(text []byte, offset int64) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// code gives the codes of airports and states one spelling.
func code(s string) string { return strings.ToUpper(strings.TrimSpace(norm.NFKC.String(s))) }

func parseFlights(text []byte) ([]flightMessage, error) {
	// Only a check of the whole text says exactly where its syntax breaks.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &struct{}{})); ok {
		return nil, fmt.Errorf("line %d: want one JSON array of flights: %w", lineAt(text, syntax.Offset), syntax)
	}
	d := json.NewDecoder(bytes.NewReader(text))
	if first, _ := d.Token(); first != json.Delim('[') {
		return nil, fmt.Errorf("line %d: want a JSON array of flights, beginning with [", lineAt(text, d.InputOffset()))
	}
	var all []flightMessage
	for d.More() {
		var raw json.RawMessage
		if err := d.Decode(&raw); err != nil {
			return nil, err
		}
		m, err := parseFlight(raw)
		if err != nil {
			return nil, fmt.Errorf("line %d, flight %d: %w", lineAt(text, d.InputOffset()-int64(len(raw))), len(all)+1, err)
		}
		all = append(all, m)
	}
	return all, nil
}

func parseFlight(raw []byte) (flightMessage, error) {
	var f struct {
		Date, Origin string
		Delay        json.Number
	}
	if err := json.Unmarshal(raw, &f); err != nil {
		return flightMessage{}, fmt.Errorf("want a date and an origin as strings and a delay as a number, not %.120s",
			bytes.Join(bytes.Fields(raw), []byte(" ")))
	}
	if code(f.Origin) == "" {
		return flightMessage{}, errors.New("the origin is missing")
	}
	if f.Delay == "" {
		return flightMessage{}, errors.New("the delay is missing")
	}
	delay, err := f.Delay.Float64()
	if err != nil || delay != math.Trunc(delay) || math.Abs(delay) > math.MaxInt32 {
		return flightMessage{}, fmt.Errorf("the delay %s is not a likely number of whole minutes", f.Delay)
	}
	when, err := parseDate(f.Date)
	return flightMessage{Key: code(f.Origin), Value: Flight{DelayMinutes: int64(delay)}, Time: when}, err
}

// parseDate takes only dates that begin with the year: 01/02/2001 could be either
// of two days. One without a zone is in UTC.
func parseDate(date string) (time.Time, error) {
	plain := strings.NewReplacer("/", "-", "T", " ").Replace(strings.TrimSpace(date))
	for _, clock := range []string{" 15:04", " 15:04:05", " 15:04Z07:00", " 15:04:05Z07:00", ""} {
		when, err := time.Parse("2006-1-2"+clock, plain)
		if err != nil {
			continue
		}
		// An application stops at a record from the future, on every start.
		if when.Year() < 1900 || when.After(time.Now()) {
			return time.Time{}, fmt.Errorf("the date %q is not between 1900 and now", date)
		}
		return when, nil
	}
	return time.Time{}, fmt.Errorf("the date %q is not a date like 2001/01/31 18:05", date)
}

func parseAirports(text []byte) ([]airportMessage, error) {
	r, iata, state, err := findColumns(text)
	if err != nil {
		return nil, err
	}
	var all []airportMessage
	states := map[string]string{}
	for {
		row, err := r.Read()
		switch {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil && !errors.Is(err, csv.ErrFieldCount):
			return nil, err
		case code(strings.Join(row, "")) == "":
			continue
		}
		line, _ := r.FieldPos(0)
		if len(row) != r.FieldsPerRecord {
			return nil, fmt.Errorf("line %d: the header has %d fields, and this row has %d", line, r.FieldsPerRecord, len(row))
		}
		m := airportMessage{Key: code(row[iata]), Value: Airport{State: code(row[state])}}
		if m.Key == "" || m.Value.State == "" {
			return nil, fmt.Errorf("line %d: an airport needs both its iata and its state", line)
		}
		// "TX." would silently become a state of its own.
		if strings.ContainsFunc(m.Value.State, func(c rune) bool { return c < 'A' || c > 'Z' }) {
			return nil, fmt.Errorf("line %d: the state %q is not a code of letters, like TX", line, row[state])
		}
		if earlier, ok := states[m.Key]; ok && earlier != m.Value.State {
			return nil, fmt.Errorf("line %d: %s is in %s, but an earlier line has it in %s", line, m.Key, m.Value.State, earlier)
		}
		states[m.Key] = m.Value.State
		all = append(all, m)
	}
}

// findColumns returns a reader that stands after the header, which is the first
// row to name both columns.
func findColumns(text []byte) (r *csv.Reader, iata, state int, err error) {
	for _, separator := range ",;\t|" {
		r = csv.NewReader(bytes.NewReader(text))
		r.Comma = separator
		r.FieldsPerRecord = -1
		r.TrimLeadingSpace = separator != '\t'
		for row, err := r.Read(); !errors.Is(err, io.EOF); row, err = r.Read() {
			for i := range row {
				row[i] = code(row[i])
			}
			iata = slices.Index(row, "IATA")
			state = slices.Index(row, "STATE")
			if iata >= 0 && state >= 0 {
				r.FieldsPerRecord = len(row)
				return r, iata, state, nil
			}
		}
	}
	first, _, _ := bytes.Cut(text, []byte("\n"))
	return nil, 0, 0, fmt.Errorf("no header names the columns iata and state; line 1 is %.80q", first)
}
