package examples_test

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// compiled returns the file that the compiler has made of each package.
func compiled(t *testing.T, paths ...string) map[string]string {
	args := append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)
	listed, err := exec.CommandContext(t.Context(), "go", args...).Output()
	must(t, err)
	archives := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		path, archive, _ := strings.Cut(strings.TrimSpace(line), " ")
		archives[path] = archive
	}
	return archives
}

// Package streambedtest stands for any that holds a database and an application. Its build
// takes seconds longer if it can reach Pebble's generic types. The B-tree is one, and ours too.
func TestUsersDoNotCompileOurDependenciesAgain(t *testing.T) {
	const user = "github.com/streambed/streambed/streambedtest"
	archive, err := os.ReadFile(compiled(t, user)[user])
	must(t, err)
	if bytes.Contains(archive, []byte("btreemap.(*BTreeMap[")) {
		t.Errorf("%s was compiled with a B-tree of its own; see handle in internal/ground/store, and changes in streams/internal/state", user)
	}
}
