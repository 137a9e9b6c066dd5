package main

import (
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestMain(m *testing.M) {
	serveIfChild()
	os.Exit(m.Run())
}

func TestLinesNameTheirRowsContenders(t *testing.T) {
	for _, r := range full.rows(1) {
		names := map[string]bool{}
		for _, c := range r.contenders {
			names[c.name] = true
		}
		for _, l := range r.lines {
			if !names[l.ours] || l.peer != "" && !names[l.peer] {
				t.Errorf("%s has no %q or no %q", r.name, l.ours, l.peer)
			}
		}
	}
}

func TestCheckRefusesWrongResults(t *testing.T) {
	in := input{Records: 10, Keys: 5, ValueBytes: eventBytes}
	w := workload{in.generate(), in.recordBytes()}
	j := job{Task: taskReplay, Loaded: 3}
	read := func(keysAndValues ...int) answer {
		var d digest
		for i := 0; i < len(keysAndValues); i += 2 {
			d.add(w.key(keysAndValues[i]), w.value(keysAndValues[i+1]))
		}
		return answer{Found: []digest{d}}
	}
	expect.OK(t, j.check(read(2, 2, 0, 0, 1, 1), w))
	for name, wrong := range map[string]answer{
		"nothing":                {},
		"a lost record":          read(0, 0, 1, 1),
		"a repeat":               read(0, 0, 1, 1, 1, 1),
		"a wrong value":          read(0, 0, 1, 1, 2, 3),
		"a lost acknowledgement": {Found: read(0, 0, 1, 1, 2, 2).Found, Unacknowledged: 1},
	} {
		if j.check(wrong, w) == nil {
			t.Errorf("%s passed the check", name)
		}
	}
}

// withoutJava keeps a test from fetching any jar.
func withoutJava(t *testing.T) {
	tools := javaTools
	javaTools = []string{filepath.Join(t.TempDir(), "no-java")}
	t.Cleanup(func() { javaTools = tools })
}

func TestQuickRunWithoutJava(t *testing.T) {
	withoutJava(t)
	dataDir := t.TempDir()
	file := filepath.Join(t.TempDir(), "results.json")
	args := []string{"-quick", "-runs=1", "-events=20000", "-dir", dataDir, "-results", file}
	var out, progress strings.Builder
	if err := run(t.Context(), parse(args), &out, &progress); err != nil {
		t.Fatalf("%v\n%s", err, &progress)
	}
	first, err := loadResults(file)
	expect.OK(t, err)
	for _, r := range quick.rows(first.Events) {
		comparisons := first.compare([]row{r})
		if len(comparisons) == 0 {
			t.Errorf("%s was not measured", r.name)
		}
		for _, c := range comparisons[:min(len(comparisons), len(r.lines))] { // without NEXMark's summary
			needsJava := c.peer == string(kafka) || c.peer == string(flink)
			if c.ourFigure.missing != "" || (c.peerFigure.missing != "") != needsJava {
				t.Errorf("%s against %q has %v and %v", c.work, c.against, c.ourFigure, c.peerFigure)
			}
		}
	}
	if left, err := os.ReadDir(dataDir); err != nil || len(left) > 0 {
		t.Errorf("the run left %v behind, with error %v", left, err)
	}

	expect.OK(t, run(t.Context(), parse(append(args, "-only=send-1", "-peers=ours")), io.Discard, io.Discard))
	second, err := loadResults(file)
	expect.OK(t, err)
	for row, contenders := range first.Rows {
		for name, before := range contenders {
			if same := reflect.DeepEqual(before, second.Rows[row][name]); same == (row == "send-1" && name == "ours") {
				t.Errorf("after a rerun of ours in send-1, %s in %s is unchanged: %v", name, row, same)
			}
		}
	}
}
