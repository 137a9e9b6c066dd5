package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/streambed/streambed"
)

// The sample's flights are out of order, and one leaves from an unknown airport.
const (
	sampleFlights  = "testdata/flights.json"
	sampleAirports = "testdata/airports.csv"
	sampleReport   = `state,flights,total delay
TX,5,28
CA,2,1207
NY,1,-12

day,origin,flights
2001-01-15,AAA,3
2001-03-20,CCC,2
2001-01-16,AAA,1
2001-02-01,BBB,1
2001-01-02,DDD,1
flights: no airport has the code "ZZZ", so the states leave out 1 of the flights
`
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantReport(t *testing.T, args ...string) {
	t.Helper()
	var out strings.Builder
	must(t, run(t.Context(), args, &out, &out))
	if out.String() != sampleReport {
		t.Errorf("%q printed\n%s\nwant\n%s", args, &out, sampleReport)
	}
}

func wantError(t *testing.T, want string, args ...string) {
	t.Helper()
	var out strings.Builder
	err := run(t.Context(), args, &out, &out)
	if err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
		t.Errorf("%q printed %q and returned %v; want only an error with %q", args, &out, err, want)
	}
}

func TestInMemory(t *testing.T) { wantReport(t, sampleFlights, sampleAirports) }

func TestADirectoryIsLoadedOnce(t *testing.T) {
	dir := t.TempDir()
	wantReport(t, sampleFlights, sampleAirports, "-dir", dir)
	wantReport(t, "-dir", dir)
	wantError(t, "already holds flights", "-dir", dir, sampleFlights, sampleAirports)
	wantReport(t, "-dir", dir)
}

func TestRefusalsCreateNothing(t *testing.T) {
	empty := t.TempDir()
	missing := filepath.Join(empty, "missing")
	wantError(t, "holds no flights", "-dir", empty)
	wantError(t, "holds no flights", "-dir", missing)
	wantError(t, "want two files, got 0")
	wantError(t, "want two files, got 1", "-dir", missing, sampleFlights)
	wantError(t, "name a directory", "-dir", "", sampleFlights, sampleAirports)
	wantError(t, "line 1: want one JSON array", "-dir", missing, sampleAirports, sampleFlights)
	wantError(t, "no header names", "-dir", missing, sampleFlights, sampleFlights)
	if entries, err := os.ReadDir(empty); err != nil || len(entries) > 0 {
		t.Errorf("the directory has %v, %v; want nothing", entries, err)
	}
}

func TestInterruptedBeforeTheFlights(t *testing.T) {
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	must(t, err)
	must(t, load(t.Context(), db, &input{airports: []airportMessage{{Key: "ZZZ", Value: Airport{State: "AK"}}}}))
	must(t, db.Close())

	wantError(t, "holds no flights", "-dir", dir)
	wantReport(t, "-dir", dir, sampleFlights, sampleAirports)
}

func TestInterruptedAfterTheFlights(t *testing.T) {
	dir := t.TempDir()
	in, err := readInput(sampleFlights, sampleAirports)
	must(t, err)
	db, err := streambed.Open(dir, nil)
	must(t, err)
	must(t, load(t.Context(), db, in))
	must(t, db.Close())

	wantReport(t, "-dir", dir)
}

func TestAByteOrderMarkGivesTheEncoding(t *testing.T) {
	text, err := os.ReadFile(sampleAirports)
	must(t, err)
	text, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
	must(t, err)
	saved := filepath.Join(t.TempDir(), "airports.csv")
	must(t, os.WriteFile(saved, text, 0o600))
	wantReport(t, sampleFlights, saved)
}

func TestEditedFiles(t *testing.T) {
	for _, test := range []struct {
		name, file, old, new string
		err                  string // empty if the report must not change
	}{
		{"JSON byte-order mark", sampleFlights, "[", "\ufeff[", ""},
		{"ISO date", sampleFlights, "2001/01/15 23:59", "2001-01-16T00:59:00+01:00", ""},
		{"quoted delay", sampleFlights, "1200", `"1200.0"`, ""},
		{"padded origin", sampleFlights, `"origin": "BBB"`, `"Origin": " bbb"`, ""},
		{"full-width origin", sampleFlights, `"origin": "BBB"`, `"origin": "ＢＢＢ"`, ""},
		{"ambiguous date", sampleFlights, "2001/02/01", "01/02/2001", `line 8, flight 7: the date "01/02/2001 08:00"`},
		{"future date", sampleFlights, "2001/02/01", "9001/02/01", "not between 1900 and now"},
		{"null delay", sampleFlights, "1200", "null", "line 7, flight 6: the delay is missing"},
		{"fractional delay", sampleFlights, "1200", "1.5", "line 7, flight 6: the delay 1.5"},
		{"delay in words", sampleFlights, "1200", "\n\"N/A\"", `a delay as a number, not {"date": "2001/03/20 06:15", "delay": "N/A"`},
		{"no origin", sampleFlights, `"origin": "BBB",`, "", "line 8, flight 7: the origin is missing"},
		{"cut short", sampleFlights, "\n]\n", "", "line 10: want one JSON array"},
		{"two arrays", sampleFlights, "]", "][]", "line 11: want one JSON array"},

		{"CSV byte-order mark", sampleAirports, "iata", "\ufeffIATA", ""},
		{"CRLF", sampleAirports, "\n", "\r\n", ""},
		{"semicolons", sampleAirports, ",", ";", ""},
		{"title", sampleAirports, "iata", "Airports\n\niata", ""},
		{"blank rows", sampleAirports, "CCC", ",,,\n \nCCC", ""},
		{"unquoted comma", sampleAirports, `"`, "", "line 3: the header has 4 fields, and this row has 5"},
		{"no state", sampleAirports, "NY", "", "line 5: an airport needs"},
		{"stray full stop", sampleAirports, "NY", "NY.", `line 5: the state "NY." is not a code`},
		{"two states", sampleAirports, "EEE", "AAA", "line 6: AAA is in VT, but an earlier line has it in TX"},
		{"Windows-1252", sampleAirports, "ñ", "\xf1", "line 4 has bytes that are not text; save it as UTF-8"},
		{"UTF-16 without a mark", sampleAirports, "iata", "i\x00a\x00", "line 1 has bytes that are not text"},
		{"bad byte in an origin", sampleFlights, `"origin": "BBB"`, "\"origin\": \"B\xc9B\"", "line 8 has bytes that are not text"},
	} {
		t.Run(test.name, func(t *testing.T) {
			text, err := os.ReadFile(test.file)
			must(t, err)
			edited := filepath.Join(t.TempDir(), "edited")
			sample := strings.ReplaceAll(string(text), "\r", "") // Git may check it out with CRLF
			must(t, os.WriteFile(edited, []byte(strings.ReplaceAll(sample, test.old, test.new)), 0o600))

			args := []string{edited, sampleAirports}
			if test.file == sampleAirports {
				args = []string{sampleFlights, edited}
			}
			if test.err == "" {
				wantReport(t, args...)
			} else {
				wantError(t, test.err, args...)
			}
		})
	}
}
