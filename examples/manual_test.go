package examples_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	must(t, err)
	return strings.ReplaceAll(string(text), "\r", "")
}

func manual(t *testing.T) []string {
	pages, err := filepath.Glob("../docs/*.md")
	must(t, err)
	if len(pages) == 0 {
		t.Fatal("there are no pages")
	}
	return pages
}

// TestTheManualsSnippetsCompile makes each the body of a function, among the names that
// testdata/prelude.go declares. A snippet may leave a variable unused, and a block as "...".
func TestTheManualsSnippetsCompile(t *testing.T) {
	source := readPage(t, "testdata/prelude.go")
	snippet := regexp.MustCompile("(?ms)^```go\n(.*?)^```$")
	for _, page := range manual(t) {
		text := readPage(t, page)
		signature := "func _() error"
		if filepath.Base(page) == "testing.md" {
			signature = "func _(t *testing.T) error"
		}
		for _, at := range snippet.FindAllStringSubmatchIndex(text, -1) {
			body := strings.ReplaceAll(text[at[2]:at[3]], "{ ... }", "{}")
			line := 1 + strings.Count(text[:at[2]], "\n")
			source += fmt.Sprintf("\n%s {\n//line %s:%d\n%sreturn nil\n}\n", signature, page, line, body)
		}
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "prelude.go", source, parser.SkipObjectResolution)
	must(t, err)
	config := types.Config{Importer: importerFor(t, files, file), Error: func(err error) {
		if !strings.Contains(err.Error(), "declared and not used") {
			t.Error(err)
		}
	}}
	_, _ = config.Check("manual", files, []*ast.File{file}, nil) // Error has had them
}

// importerFor reads what the compiler has made of a file's imports.
func importerFor(t *testing.T, files *token.FileSet, file *ast.File) types.Importer {
	var paths []string
	for _, spec := range file.Imports {
		paths = append(paths, strings.Trim(spec.Path.Value, `"`))
	}
	archives := compiled(t, paths...)
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(archives[path]) })
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	anchor := strings.NewReplacer(" ", "-", "`", "", "'", "", ",", "", ":", "")
	for _, page := range append(manual(t), "../README.md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(readPage(t, page), ""), -1) {
			target := filepath.Join(filepath.Dir(page), match[1])
			if match[1] == "" {
				target = page
			}
			_, err := os.Stat(target)
			found := err == nil && (match[2] == "" || slices.ContainsFunc(heading.FindAllStringSubmatch(readPage(t, target), -1),
				func(h []string) bool { return anchor.Replace(strings.ToLower(h[1])) == match[2] }))
			if !found {
				t.Errorf("%s has a link to %s, which is not there", page, match[0][1:])
			}
		}
	}
}
