package layouttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

// Every program that embeds Streambed compiles the core, and with it these modules.
// Most of them are Pebble's own dependencies.
func TestTheCoresDependenciesDoNotGrow(t *testing.T) {
	allowed, err := os.ReadFile("testdata/core-modules.txt")
	expect.OK(t, err)
	_, err = os.ReadFile(filepath.Join(rootDir, "go.mod")) // so that the test cache notices a change
	expect.OK(t, err)

	const format = "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}"
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", format, ".", "./producer", "./consumer", "./streams")
	list.Dir = rootDir
	list.Env = append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0") // the same answer on every machine
	list.Stderr = t.Output()
	out, err := list.Output()
	expect.OK(t, err)

	modules := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	if !slices.Contains(modules, pebblePath+"/v2") {
		t.Fatalf("go list did not find Pebble among %q", modules)
	}
	for _, module := range modules {
		if !slices.Contains(strings.Fields(string(allowed)), module) {
			t.Errorf("the core now depends on %s; use it only from a door, such as admin or kafka", module)
		}
	}
}
