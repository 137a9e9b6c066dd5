package layouttest

import (
	"fmt"
	"go/ast"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	pebblePath = "github.com/cockroachdb/pebble"
	storeDir   = "internal/ground/store"
)

func TestTheSourceKeepsToTheLayout(t *testing.T) {
	project := os.DirFS(rootDir)
	all := readFloors(t, project)
	for folder := range all {
		if _, err := fs.Stat(project, folder); err != nil {
			t.Errorf("docs/architecture.md lists %s: %v", folder, err)
		}
	}
	for _, s := range readSources(t, project) {
		for _, problem := range check(all, s) {
			t.Errorf("%s %s", s.name, problem)
		}
	}
}

// check returns the rules that a file breaks.
func check(all floors, s source) []string {
	return slices.Concat(checkFloor(all, s), checkPebble(s), checkCommand(s), checkGenerics(all, s), checkConversions(s))
}

// checkFloor lets a package import its own floor and lower ones. Tests may import any.
func checkFloor(all floors, s source) (problems []string) {
	own, placed := all.of(s.dir())
	if !placed {
		return []string{"is on no floor; move it, or add its folder to the table in docs/architecture.md"}
	}
	for imported := range s.imports() {
		if s.isTest() || !within(imported, modulePath) {
			continue
		}
		if other, _ := all.of(path.Clean("." + strings.TrimPrefix(imported, modulePath))); other < own {
			problems = append(problems, "imports "+imported+", which is on a higher floor")
		}
	}
	return problems
}

func checkPebble(s source) []string {
	for imported := range s.imports() {
		if within(imported, pebblePath) && !within(s.dir(), storeDir) {
			return []string{"imports Pebble, which only " + storeDir + " may do"}
		}
	}
	return nil
}

// checkCommand keeps the command from the engine, which it cannot reach while another
// process holds the directory.
func checkCommand(s source) (problems []string) {
	if !within(s.dir(), "cmd") || s.isTest() {
		return nil
	}
	for imported := range s.imports() {
		if within(imported, modulePath+"/internal/engine") || within(imported, modulePath+"/internal/typed") {
			problems = append(problems, "imports "+imported+", but the command must go through package admin")
		}
	}
	return problems
}

// checkGenerics keeps the engine to bytes, so that it is compiled once for all users' types.
func checkGenerics(all floors, s source) (problems []string) {
	if own, _ := all.of(s.dir()); own != engine || s.isTest() {
		return nil
	}
	report := func(name *ast.Ident, params *ast.FieldList) {
		if name.IsExported() && params != nil {
			problems = append(problems, fmt.Sprintf("exports the generic %s, but the engine knows only bytes", name))
		}
	}
	ast.Inspect(s.File, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			report(n.Name, n.Type.TypeParams)
			return false
		case *ast.TypeSpec:
			report(n.Name, n.TypeParams)
		}
		return true
	})
	return problems
}

// checkConversions finds conversions to streambed.DB and engine.DB, other than those of nil.
func checkConversions(s source) (problems []string) {
	if slices.Contains([]string{".", "internal/typed/access", "internal/suites/testdb"}, s.dir()) {
		return nil
	}
	names := s.imports()
	isDB := func(e ast.Expr) bool {
		if pointer, ok := e.(*ast.StarExpr); ok {
			e = pointer.X
		}
		selector, ok := e.(*ast.SelectorExpr)
		return ok && selector.Sel.Name == "DB" &&
			(isNamed(selector.X, names[modulePath]) || isNamed(selector.X, names[modulePath+"/internal/engine"]))
	}
	ast.Inspect(s.File, func(n ast.Node) bool {
		call, ok := n.(*ast.CallExpr)
		if ok && len(call.Args) == 1 && isDB(ast.Unparen(call.Fun)) && !isNamed(call.Args[0], "nil") {
			problems = append(problems, "converts between streambed.DB and engine.DB; use internal/typed/access, or testdb in a test")
		}
		return true
	})
	return problems
}

func isNamed(e ast.Expr, name string) bool {
	id, ok := e.(*ast.Ident)
	return ok && id.Name == name
}

// The table in the page is the real one, so this also fails if a folder moves to the wrong row.
func TestEachRuleCanFail(t *testing.T) {
	all := readFloors(t, os.DirFS(rootDir))
	const higher, pebble, generic, converts, allowed = "higher floor", "Pebble", "generic", "converts", ""
	for _, c := range []struct{ file, text, want string }{
		{"elsewhere/a.go", ``, "no floor"},
		{"internal/elsewhere/a.go", ``, "no floor"},
		{"console/a.go", `import "@/internal/suites/testdb"`, higher},
		{"a.go", `import "@/admin"`, higher},
		{"producer/a.go", `import "@/kafka"`, higher},
		{"consumer/a.go", `import "@/console"`, higher},
		{"streams/internal/new/a.go", `import "@/streambedtest"`, higher},
		{"internal/typed/a.go", `import "@/internal/doors/new"`, higher},
		{"internal/engine/new/a.go", `import "@"`, higher},
		{"internal/engine/a.go", `import "@/internal/typed"`, higher},
		{"log/a.go", `import "@/internal/engine/topiclog"`, higher},
		{"compact/a.go", `import "@/internal/engine"`, higher},
		{"internal/ground/new/a.go", `import "@/internal/engine"`, higher},
		{"internal/ground/new/a.go", `import "@/log"`, allowed},
		{"log/a_test.go", `import "@"`, allowed},
		{"cmd/new/a.go", `import "@/kafka"`, allowed},
		{"cmd/new/a.go", `import "@/internal/typed/access"`, "through package admin"},
		{"internal/engine/a_test.go", `import "` + pebblePath + `/v2"`, pebble},
		{"internal/ground/storeroom/a.go", `import "` + pebblePath + `/v2/vfs"`, pebble},
		{storeDir + "/new/a.go", `import "` + pebblePath + `/v2"`, allowed},
		{"internal/engine/new/a.go", `func Get[V any]() {}`, generic},
		{"internal/engine/a.go", `type Set[V any] struct{}`, generic},
		{"internal/engine/a.go", `type set[V any] struct{}`, allowed},
		{"kafka/a.go", `import "@/internal/engine"; var _ = (*engine.DB)(db)`, converts},
		{"kafka/a_test.go", `import bed "@"; var _ = (*bed.DB)(e)`, converts},
		{"kafka/a_test.go", `import "@"; var _ = (*streambed.DB)(nil)`, allowed},
	} {
		text := "package p; " + strings.ReplaceAll(c.text, "@", modulePath)
		problems := check(all, readSources(t, fstest.MapFS{c.file: {Data: []byte(text)}})[0])
		got := strings.Join(problems, "; ")
		if !strings.Contains(got, c.want) || c.want == allowed && got != "" {
			t.Errorf("%s with %s: got %q, want %q", c.file, c.text, got, c.want)
		}
	}
}

// Other packages cannot import Pebble, so one of its types could reach their
// signatures only under a name that the store gives it.
func TestTheStoreExportsNoPebbleType(t *testing.T) {
	isPebble := func(n ast.Node) bool {
		id, ok := n.(*ast.Ident)
		return ok && slices.Contains([]string{"pebble", "vfs", "sstable", "bloom"}, id.Name)
	}
	for _, s := range readSources(t, os.DirFS(rootDir)) {
		if s.dir() != storeDir || s.isTest() {
			continue
		}
		ast.FileExports(s.File)
		ast.Inspect(s.File, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.BlockStmt:
				return false
			case *ast.Field: // Options.FS is how tests pass a disk in
				return len(n.Names) != 1 || n.Names[0].Name != "FS"
			case *ast.FuncDecl:
				if n.Recv != nil {
					receiver := n.Recv.List[0].Type
					if star, ok := receiver.(*ast.StarExpr); ok {
						receiver = star.X
					}
					id, ok := receiver.(*ast.Ident)
					return !ok || id.IsExported()
				}
			}
			if isPebble(n) {
				t.Errorf("%s exports a type of package %s", s.name, n)
			}
			return true
		})
	}
}
