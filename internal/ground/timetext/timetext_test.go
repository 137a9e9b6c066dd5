package timetext

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/streambed/streambed/internal/ground/expect"
)

// spellings maps an instant, or a part of an error, to texts. A "|" sets off a format.
var spellings = map[string][]string{
	"2024-01-31T15:04:05Z": {
		"2024-01-31 15:04:05", "2024-01-31t15:04:05z", "2024/1/31 15:04:05", "2024-01-31 16:04:05 +0100", "2024-01-31 10:04:05-05",
		"2024-01-31 20:34:05+05:30", "2024-01-31 15:04:05 UTC", "2024-01-31 16:04:05 +0100 CET", "31.01.2024 15:04:05", "31/01/2024, 15:04:05",
		"1/31/2024 3:04:05\u202fPM", "Wed, 31 Jan 2024 15:04:05 GMT", "Wed Jan 31 15:04:05 2024", "Wed Jan 31 15:04:05 UTC 2024",
		"January 31st, 2024 at 3:04:05 p.m.", "31/Jan/2024:08:04:05 -0700", "20240131T150405Z", "20240131150405",
		"Wed Jan 31 2024 16:04:05 GMT+0100 (Central European Standard Time)", "2024-01-31T16:04:05+01:00[Europe/Paris]",
		"1706713445", "1706713445000", "1706713445000000", "1706713445000000000", "1.706713445e9", "45322.62783564815|excel",
	},
	"2024-01-31T15:04:05.123Z": {"2024-01-31 15:04:05,123", "1706713445.123", "1706713445123", "1706713445123.0"},
	"2024-02-01T00:00:00Z": {
		"2024-02-01", "20240201", "01.02.2024|dmy", "1-Feb-24", "Feb 1 2024 12am", "01/02/2024|dmy", "2/1/24|mdy", "24-02-01|ymd", "2024年2月1日",
	},
	"1969-12-31T23:59:58.5Z": {"-1500|unix-ms", "-1.5|unix"},
	"dmy or mdy":             {"01/02/2024", "1-2-2024 10:00", "01.02.2024"},
	"short year":             {"13/01/24"},
	"unit is unclear":        {"45322", "2024", "-5"},
	"ymd or unix-ms":         {"202401311504"},
	"is no date":             {"2023-02-29", "01/31/2024|dmy"},
	"no such time of day":    {"2024-01-31 25:00", "2024-01-31 13:00 pm"},
	"abbreviation CST":       {"2024-01-31 10:00 CST"},
	"outside the years":      {"0000-12-31", "1e30|unix", "-9223372036854775808|unix"},
	"is the zero time":       {"0001-01-01", "0001-01-01T00:00:00Z"},
	"is not a date":          {"soon", "15:04", "2024-01", "2024-01-31 10:00 +1:00x"},
}

func TestSpellingsOfTimes(t *testing.T) {
	for want, texts := range spellings {
		for _, text := range texts {
			text, format, _ := strings.Cut(text, "|")
			at, err := (&Parser{Format: format, Zone: time.UTC}).Parse(text)
			if got := at.UTC().Format(time.RFC3339Nano); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("%q gave %s, %v; want %s", text, got, err, want)
			}
		}
	}
}

func TestAZoneExplainsItsAbbreviations(t *testing.T) {
	zone, err := time.LoadLocation("America/Chicago")
	if err != nil {
		t.Fatal(err)
	}
	for text, hour := range map[string]int{"2024-11-03 01:30 CDT": 6, "2024-11-03 01:30 CST": 7, "2024-07-01 10:00": 15} {
		if at, err := (&Parser{Zone: zone}).Parse(text); err != nil || at.UTC().Hour() != hour {
			t.Errorf("%q gave %v, %v; want hour %d", text, at.UTC(), err, hour)
		}
	}
}

func FuzzTime(f *testing.F) {
	for _, text := range spellings["2024-01-31T15:04:05Z"] {
		f.Add(text, uint8(0))
	}
	formats := append([]string{""}, Formats...)
	f.Fuzz(func(t *testing.T, text string, format uint8) {
		at, err := (&Parser{Format: formats[int(format)%len(formats)], Zone: time.UTC}).Parse(text)
		if year := at.UTC().Year(); err == nil && (at.IsZero() || year < 1 || year > 9999) {
			t.Errorf("%q gave %v", text, at)
		}
	})
}

func TestParseNamesNoFlag(t *testing.T) {
	for _, text := range []string{"01/02/2024", "13/01/24", "45322", "202401311504", "2024-01-31 10:00 CST"} {
		_, err := Parse(text)
		expect.ErrorText(t, err, text, "write it as 2024-01-31")
		if strings.Contains(err.Error(), "--") {
			t.Errorf("%v names a flag", err)
		}
	}
}
