package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

// measureInto runs ours in some small rows, and returns the results file's new content.
func measureInto(t *testing.T, file, only string, more ...string) *results {
	t.Helper()
	args := []string{"-quick", "-runs=1", "-events=2000", "-peers=ours", "-dir", t.TempDir(), "-results", file, "-only", only}
	expect.OK(t, run(t.Context(), parse(append(args, more...)), io.Discard, io.Discard))
	res, err := loadResults(file)
	expect.OK(t, err)
	return res
}

func TestResumeMeasuresOnlyWhatIsMissing(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.json")
	first := measureInto(t, file, "q0$")
	first.set("nexmark-q1", "ours", series{Missing: "failed"})
	expect.OK(t, first.save(file))
	second := measureInto(t, file, "q[01]$|q21", "-resume")
	expect.Equal(t, second.Rows["nexmark-q0"]["ours"].At, first.Rows["nexmark-q0"]["ours"].At)
	expect.Equal(t, len(second.Rows["nexmark-q1"]["ours"].Samples), 1)
	expect.Equal(t, len(second.Rows["nexmark-q21"]["ours"].Samples), 1)
	third := measureInto(t, file, "q0$", "-resume", "-runs=2")
	expect.Equal(t, len(third.Rows["nexmark-q0"]["ours"].Samples), 2)
	expectFailure(t, "needs -results", "-resume")
}

func TestMergedPartsGiveOneReport(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	measureInto(t, in("early"), "q[01]$")
	late := measureInto(t, in("late"), "q1$|q21")
	report := func(args ...string) string {
		var out strings.Builder
		expect.OK(t, run(t.Context(), parse(append(args, "-runs=0", "-chart", in("chart"))), &out, io.Discard))
		chart, err := os.ReadFile(in("chart"))
		expect.OK(t, err)
		return out.String() + string(chart)
	}
	want := report("-merge", in("late"), "-merge", in("early"), "-results", in("all"))
	expect.Equal(t, report("-merge", in("early"), "-merge", in("late")), want)
	expect.Equal(t, report("-results", in("all")), want)
	all, err := loadResults(in("all"))
	expect.OK(t, err)
	expect.Equal(t, len(all.Rows), 3)
	expect.Equal(t, all.Rows["nexmark-q1"]["ours"].At, late.Rows["nexmark-q1"]["ours"].At)

	measureInto(t, in("larger"), "q0$", "-events=3000")
	expectFailure(t, "2000 events, not 3000", "-runs=0", "-results", in("all"), "-merge", in("larger"))
	expectFailure(t, "no results in", "-runs=0", "-results", in("all"), "-merge", in("absent"))
	expectFailure(t, "change -quick", "-results", in("all"), "-only=q0$", "-peers=ours")
}
