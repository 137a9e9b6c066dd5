package layouttest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

const (
	modulePath = "github.com/streambed/streambed"
	rootDir    = "../../.."
)

// A source is one parsed Go file.
type source struct {
	*ast.File
	name string // from the root, with slashes
}

func (s source) dir() string  { return path.Dir(s.name) }
func (s source) isTest() bool { return strings.HasSuffix(s.name, "_test.go") }

// imports returns the name that the file has for each path that it imports.
func (s source) imports() map[string]string {
	names := map[string]string{}
	for _, spec := range s.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		names[imported] = path.Base(imported)
		if spec.Name != nil {
			names[imported] = spec.Name.Name
		}
	}
	return names
}

// readSources parses every Go file, for any platform and in any module.
func readSources(t *testing.T, project fs.FS) (sources []source) {
	t.Helper()
	expect.OK(t, fs.WalkDir(project, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (d.Name() == "testdata" || strings.ContainsAny(d.Name()[:1], "._")):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go"):
			return nil
		}
		text, err := fs.ReadFile(project, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		sources = append(sources, source{file, name})
		return err
	}))
	return sources
}

// A floor is a row of the table in docs/architecture.md.
type floor int

const (
	programs floor = iota
	doors
	typedAPI
	engine
	ground
	floorCount
)

// floors has the floor of each folder that the table names.
type floors map[string]floor

var inBackquotes = regexp.MustCompile("`([^`]+)`")

// readFloors reads the table, so that the page and the test cannot differ.
func readFloors(t *testing.T, project fs.FS) floors {
	t.Helper()
	page, err := fs.ReadFile(project, "docs/architecture.md")
	expect.OK(t, err)
	_, table, _ := strings.Cut(string(page), "| Floor | Folders | What it holds |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := strings.Split(strings.TrimSpace(table), "\n")[1:] // without the line under the header
	expect.Equal(t, floor(len(rows)), floorCount, "the number of floors in docs/architecture.md")

	all := floors{}
	for i, row := range rows {
		for _, match := range inBackquotes.FindAllStringSubmatch(strings.Split(row, "|")[2], -1) {
			folder := path.Clean(match[1])
			if _, listed := all[folder]; listed {
				t.Errorf("docs/architecture.md lists %s twice", folder)
			}
			all[folder] = floor(i)
		}
	}
	return all
}

// of returns the floor of a folder, which is that of the nearest listed folder around it.
// The root stands only for itself.
func (f floors) of(dir string) (floor, bool) {
	for {
		found, ok := f[dir]
		if ok || !strings.Contains(dir, "/") {
			return found, ok
		}
		dir = path.Dir(dir)
	}
}

// within reports whether dir is the folder top or lies below it.
func within(dir, top string) bool { return dir == top || strings.HasPrefix(dir, top+"/") }
