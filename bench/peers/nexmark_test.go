package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/streambed/streambed/bench/nexmark"
	"github.com/streambed/streambed/internal/ground/expect"
)

func TestBothSystemsHaveEveryQuery(t *testing.T) {
	sql, err := javaSources.ReadFile("flink/queries.sql")
	expect.OK(t, err)
	expect.Equal(t, len(nexmark.Queries()), queryCount)
	for _, q := range nexmark.Queries() {
		if queries[q.Name] == nil && q.Name != filesQuery {
			t.Errorf("ours has no %s", q.Name)
		}
		if !strings.Contains(string(sql), "\n-- "+q.Name+"\n") {
			t.Errorf("Flink has no %s", q.Name)
		}
	}
}

// evenResults has ours at four times Flink's rate in every query.
func evenResults(t *testing.T) *results {
	res := emptyResults(t)
	for _, r := range nexmarkRows(1) {
		res.set(r.name, "ours", querySeries(4000, digest{1, 1}))
		res.set(r.name, "flink", querySeries(1000, digest{1, 1}))
	}
	return res
}

func querySeries(rate float64, result digest) series {
	s := seriesOf(perCPUSecond, rate)
	s.Result = result
	return s
}

func TestSummaryOfTheQueries(t *testing.T) {
	res := evenResults(t)
	res.set("nexmark-q4", "ours", querySeries(500, digest{1, 1}))
	res.set("nexmark-q5", "ours", querySeries(32_000, digest{1, 1}))
	expectInTable(t, res, "| NEXMark, geometric mean | Flink | 4 k/CPU-s | 1 k/CPU-s | 4× | ≥ 3× | yes |")
	expectInTable(t, res, "| NEXMark, least: q4 | Flink | 0.5 k/CPU-s | 1 k/CPU-s | 0.5× | ≥ 1× | **no** |")
}

func TestDifferingResultsFailTheRow(t *testing.T) {
	res := evenResults(t)
	res.set("nexmark-q4", "ours", querySeries(4000, digest{1, 2}))
	expectInTable(t, res, "| NEXMark q4 | Flink | results differ | results differ |  | ≥ 1× |  |")
	expectInTable(t, res, "| NEXMark, geometric mean | Flink | 22 of 23 queries |")
	file := filepath.Join(t.TempDir(), "results.json")
	expect.OK(t, res.save(file))
	expectFailure(t, "nexmark-q4 differ", "-runs=0", "-results", file)
}

func expectFailure(t *testing.T, pattern string, args ...string) {
	t.Helper()
	err := run(t.Context(), parse(args), io.Discard, io.Discard)
	if !regexp.MustCompile(pattern).MatchString(fmt.Sprint(err)) {
		t.Errorf("%v gave the error %v, want one with %q", args, err, pattern)
	}
}

func TestSamplesOfAQueryMustAgree(t *testing.T) {
	var tried trial
	check := func(found digest) error { return tried.checkQuery(job{Query: "q0"}, answer{Found: []digest{found}}) }
	if check(digest{}) == nil {
		t.Error("a sample without results passed")
	}
	expect.OK(t, check(digest{2, 7}))
	expect.OK(t, check(digest{2, 7}))
	if check(digest{2, 8}) == nil {
		t.Error("a sample with other results passed")
	}
}

func TestFilesOfBothSystemsHaveOneDigest(t *testing.T) {
	digestOf := func(name, line string) digest {
		dir := t.TempDir()
		expect.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(line+"\n"), 0o600))
		d, err := digestOfFiles(dir)
		expect.OK(t, err)
		return d
	}
	const flinks = `1,2,3,"2025-01-01 00:00:00.12",abc`
	want := noColumns.number(1, 2, 3, 1_735_689_600_120).text("abc").times(1)
	expect.Equal(t, digestOf("00-00.csv", "1,2,3,2025-01-01T00:00:00.12Z,abc"), want)
	expect.Equal(t, digestOf("part-0", flinks), want)
	expect.Equal(t, digestOf(".part-0.inprogress", flinks), digest{})
}
