package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestCountsAddUpOverPassages(t *testing.T) {
	topology := streams.New("wordcount")
	counts := countWords(topology)
	d := streambedtest.Start(t, topology, nil)

	streambedtest.Send(d, passages, "one.txt", "To be, or")
	streambedtest.Send(d, passages, "two.txt", "to BE!")

	want := []streams.Row[string, int64]{{Key: "be", Value: 2}, {Key: "or", Value: 1}, {Key: "to", Value: 2}}
	if got := streambedtest.Rows(d, counts); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRun(t *testing.T) {
	for _, test := range []struct{ name, files, stdin, want, wantErr string }{
		{name: "nothing"},
		{name: "most frequent first", stdin: "c b a c", want: "c,2 a,1 b,1"},
		{name: "byte-order mark and CRLF", stdin: "\ufeffa b\r\nb a\r\n", want: "a,2 b,2"},
		{name: "other scripts", stdin: "Été—été हिन्दी", want: "été,2 हिन्दी,1"},
		{name: "emoji", stdin: "a \u2764\ufe0f", want: "a,1"},
		{name: "words across passages", stdin: strings.Repeat("naïve,", 5000), want: "naïve,5000"},
		{name: "a line larger than a record", stdin: "a" + strings.Repeat(" ", 17<<20) + "a", want: "a,2"},
		{
			name: "a file and standard input", files: "testdata/sample.txt -", stdin: "log",
			want: "the,4 log,2 stream,2 2,1 café,1 of,1 one,1 runs,1 table,1 to,1 views,1",
		},
		{name: "accents as characters of their own", stdin: "café cafe\u0301", want: "café,2"},
		{name: "UTF-16", stdin: "\xff\xfea\x00", want: "a,1"},
		{name: "broken UTF-16", stdin: "\xff\xfea\x00\x00\xd8b\x00", wantErr: "standard input: line 1 is not UTF-8"},
		{name: "UTF-16 without a mark", stdin: "a\x00b\x00", wantErr: "line 1 is not UTF-8"},
		{name: "Windows-1252", stdin: "a\ncaf\xe9", wantErr: "line 2 is not UTF-8"},
		{name: "an endless word", stdin: strings.Repeat("a", maxWordBytes+1), wantErr: "line 1 has a word of more than"},
		{name: "a missing file", files: "missing.txt", wantErr: "missing.txt"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var out strings.Builder
			err := run(t.Context(), strings.Fields(test.files), strings.NewReader(test.stdin), &out)
			if (err != nil) != (test.wantErr != "") || err != nil && !strings.Contains(err.Error(), test.wantErr) {
				t.Fatalf("the error is %v, want %q", err, test.wantErr)
			}
			if got := strings.ReplaceAll(strings.TrimSuffix(out.String(), "\n"), "\n", " "); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
