package streams_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestRecordedOutputsAreComparedStrictly(t *testing.T) {
	const recorded = "a=x@1 a=y@2 b[0..5]=z@3"
	files := map[string]confFile{
		"stream": {Compare: "stream"}, "multiset": {Compare: "multiset"},
		"table": {Compare: "table"}, "stamped": {Compare: "table", Timestamps: true},
	}
	for _, c := range []struct{ first, second, acceptedBy string }{
		{recorded, "", "stream multiset table stamped"},
		{"b[0..5]=z@3 a=x@1 end=e a=y@2", "", "stream multiset table stamped"},
		{"a=x@1 a=y@2", "b[0..5]=z@3", "multiset"},
		{"a=y@2 a=x@1 b[0..5]=z@3", "", "multiset"},
		{"a=y@2 b[0..5]=z@3", "c=-", "table stamped"},
		{recorded, "a=y@2", "table stamped"},
		{"a=x@1 a=y@9 b[0..5]=z@3", "", "table"},
		{"a=x@1 a=w@2 b[0..5]=z@3", "", ""},
		{"a=x@1 a=y@2 b[0..6]=z@3", "", ""},
		{recorded, "a=-", ""},
		{recorded, "-=x", ""},
		{"", "", ""},
	} {
		want := ruleParse("in k=v > " + recorded + "\nin k=v")
		ignored := "end"
		got := ruleParse("in k=v > " + c.first + "\nin k=v > " + c.second).Output
		for name, f := range files {
			f.IgnoreKey = &ignored
			if err := f.compare(want, got); (err == nil) != strings.Contains(c.acceptedBy, name) {
				t.Errorf("%s comparison of %q, then %q: %v", name, c.first, c.second, err)
			}
		}
	}
}

func TestFolderWithoutUsableCasesIsRefused(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"notes.txt", "", "no cases"},
		{"a.json", `{"name":"cogroup","cases":[]}`, "no cases"},
		{"a.json", `{"name":"other","cases":[{}]}`, "unknown topology"},
	} {
		dir := t.TempDir()
		expect.OK(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o600))
		if _, err := confLoad(dir); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s holding %q: got %v, want %q", c.file, c.content, err, c.want)
		}
	}
}
