package load

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

// timesOf reads a column of times as a file, and returns them in UTC, and then any error.
func timesOf(t *testing.T, column string, opts Options) string {
	text := "at\n" + strings.ReplaceAll(column, "|", "\n")
	opts.Time = "at"
	opts.Reopen = func() io.Reader { return strings.NewReader(text) }
	r, err := Open(t.Context(), strings.NewReader(text), opts)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var out []string
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(out, "|")
		} else if err != nil {
			return strings.Join(append(out, err.Error()), "|")
		}
		out = append(out, record.Time.UTC().Format("Jan 2 15:04"))
	}
}

func TestAFileHasOneOrderOfDayAndMonth(t *testing.T) {
	for column, want := range map[string]string{
		"01.02.2024|01.13.2024":            "Jan 2 00:00|Jan 13 00:00",
		"01.02.2024|13.01.2024":            "Feb 1 00:00|Jan 13 00:00",
		"01.02.2024|03.04.2024":            "Feb 1 00:00|Apr 3 00:00",
		"01/13/2024|01.02.2024":            "Jan 13 00:00|Jan 2 00:00",
		"01.02.2024|2024-05-06|01.13.2024": "Jan 2 00:00|May 6 00:00|Jan 13 00:00",
		"13.01.2024|01.13.2024":            `Jan 13 00:00|line 3: --time: "01.13.2024" has the month first, but "13.01.2024" has the day first`,
		"01/13/2024|13/01/2024":            `Jan 13 00:00|line 3: --time: "13/01/2024" has the day first, but "01/13/2024" has the month first`,
	} {
		if got := timesOf(t, column, Options{}); !strings.HasPrefix(got, want) {
			t.Errorf("%s gave %s, want %s", column, got, want)
		}
	}
}

func TestATimeThatComesTwiceOrNeverIsRefused(t *testing.T) {
	for _, c := range []struct{ zone, format, column, want string }{
		{"Europe/Berlin", "", "2024-10-27 01:59|2024-10-27 03:00|2024-10-27 02:30", "Oct 26 23:59|Oct 27 02:00|line 4"},
		{"Europe/Berlin", "", "2024-10-27 02:30", "comes twice in Europe/Berlin, where clocks go back; add its offset, +02:00 or +01:00"},
		{"Europe/Berlin", "", "20241027023000", "comes twice"},
		{"Europe/Berlin", "excel", "45592.1", "comes twice"},
		{"Australia/Lord_Howe", "", "2024-04-07 01:45", "comes twice"},
		{"Europe/Berlin", "", "2024-10-27 02:30 CEST|2024-10-27 02:30 CET|2024-10-27 02:30+01:00", "Oct 27 00:30|Oct 27 01:30|Oct 27 01:30"},
		{"Europe/Berlin", "", "2024-03-31 02:30", "does not exist in Europe/Berlin"},
		{"America/New_York", "", "2024-07-01 10:00 EST", "America/New_York is on EDT then; write -04:00 if its clocks are meant, or -05:00 for EST"},
		{"Europe/Berlin", "", "2024-07-01 10:00 CET", "Europe/Berlin is on CEST then"},
		{"Europe/Berlin", "", "2024-07-01 10:00 EST", "name its zone"},
		// A date alone stands for the first instant of its day, even where clocks change at midnight.
		{"America/Havana", "", "2024-03-10|2024-11-03|20240310", "Mar 10 05:00|Nov 3 04:00|Mar 10 05:00"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		if got := timesOf(t, c.column, Options{Zone: zone, TimeFormat: c.format}); !strings.Contains(got, c.want) {
			t.Errorf("%s in %s gave %s, want %s", c.column, c.zone, got, c.want)
		}
	}
}
