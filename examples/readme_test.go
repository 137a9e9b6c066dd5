package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The README's program is its one go block. Its text blocks are what successive
// runs in one directory print.
func TestTheReadmeProgram(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := map[string][]string{}
	fenced := regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	for _, match := range fenced.FindAllStringSubmatch(strings.ReplaceAll(string(readme), "\r", ""), -1) {
		blocks[match[1]] = append(blocks[match[1]], match[2])
	}
	if len(blocks["go"]) != 1 || len(blocks["text"]) == 0 {
		t.Fatalf("the README has %d programs and %d outputs; want one, and some", len(blocks["go"]), len(blocks["text"]))
	}

	dir := t.TempDir()
	source := filepath.Join(dir, "main.go")
	program := filepath.Join(dir, "main.exe")
	if err := os.WriteFile(source, []byte(blocks["go"][0]), 0o600); err != nil {
		t.Fatal(err)
	}
	// The build runs inside this module, which is where the imports resolve.
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-w", "-o", program, source).CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	for i, want := range blocks["text"] {
		run := exec.CommandContext(t.Context(), program)
		run.Dir = dir
		if got, err := run.CombinedOutput(); err != nil || string(got) != want {
			t.Fatalf("run %d printed\n%s\nand returned %v; the README shows\n%s", i+1, got, err, want)
		}
	}
}
