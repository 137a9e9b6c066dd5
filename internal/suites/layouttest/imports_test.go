package layouttest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

const (
	modulePath = "github.com/streambed/streambed"
	pebblePath = "github.com/cockroachdb/pebble"
)

// layers lists the packages from the top down. A package may import those of
// later layers, and those under the same entry. An entry covers the directories
// below it that have none of their own.
var layers = [][]string{
	{"cmd", "examples", "bench", "interop", "internal/suites/compat", "internal/suites/crashtest", "internal/suites/lifetest"},
	{"kafka", "console"},
	{"streambedtest"},
	{"streams"},
	{"streams/internal"},
	{"producer", "consumer", "internal/engine/apps"},
	{"."},
	{"internal/engine"},
	{"compact"},
	{"internal/engine/group", "internal/typed"},
	{"log"},
	{"internal/ground/render", "internal/engine/keyspace"},
	{"partition", "codec"},
	{"internal/ground/store", "internal/ground/batch", "internal/ground/shape"},
	{"internal/ground/alloctest", "internal/ground/clock", "internal/ground/errs", "internal/ground/pool", "internal/ground/wake"},
}

func layerOf(dir string) (entry string, depth int) {
	for entry = dir; ; entry = path.Dir(entry) {
		depth = slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, entry) })
		if depth >= 0 || !strings.Contains(entry, "/") {
			return entry, depth
		}
	}
}

// eachFile parses every Go file of the repository.
func eachFile(t *testing.T, visit func(name string, file *ast.File)) {
	t.Helper()
	t.Chdir("../../..")
	expect.OK(t, filepath.WalkDir(".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (d.Name() == "testdata" || strings.ContainsAny(d.Name()[:1], "._")):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err == nil {
			visit(filepath.ToSlash(name), file)
		}
		return err
	}))
}

func TestImportsPointDown(t *testing.T) {
	eachFile(t, func(name string, file *ast.File) {
		dir := path.Dir(name)
		isTest := strings.HasSuffix(name, "_test.go")
		entry, depth := layerOf(dir)
		if depth < 0 && !isTest {
			t.Errorf("%s is in no layer; add its package to the list", name)
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if strings.HasPrefix(imported, pebblePath) && dir != "internal/ground/store" && dir != "internal/ground/store/disktest" {
				t.Errorf("%s imports Pebble", name)
			}
			if rest, ours := strings.CutPrefix(imported, modulePath); ours && !isTest {
				if other, otherDepth := layerOf(path.Clean("." + rest)); otherDepth <= depth && other != entry {
					t.Errorf("%s imports %s, which is not below it", name, imported)
				}
			}
		}
	})
}

// Other packages cannot import Pebble, so one of its types could reach their
// signatures only under a name that the store gives it.
func TestTheStoreExportsNoPebbleType(t *testing.T) {
	isPebble := func(n ast.Node) bool {
		id, ok := n.(*ast.Ident)
		return ok && slices.Contains([]string{"pebble", "vfs", "sstable", "bloom"}, id.Name)
	}
	eachFile(t, func(name string, file *ast.File) {
		if path.Dir(name) != "internal/ground/store" || strings.HasSuffix(name, "_test.go") {
			return
		}
		ast.FileExports(file)
		ast.Inspect(file, func(n ast.Node) bool {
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
				t.Errorf("%s exports a type of package %s", name, n)
			}
			return true
		})
	})
}
