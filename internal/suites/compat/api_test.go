package compat_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

var update = flag.Bool("update", false, "have TestAPI add new API to its listing")

const (
	modulePath  = "github.com/streambed/streambed"
	listingFile = "testdata/api.txt"
	changelog   = "../../../CHANGELOG.md"
)

func TestAPI(t *testing.T) {
	listing, problems := review(readLines(t, listingFile), list(publicPackages(t)...), newestSection(readLines(t, changelog)), *update)
	if *update {
		writeLines(t, listingFile, listing)
	}
	for _, problem := range problems {
		t.Error(problem)
	}
}

// newestSection returns the part of a changelog under its first heading of the second level.
func newestSection(changelog []string) string {
	_, sections, _ := strings.Cut(strings.Join(changelog, "\n"), "\n## ")
	newest, _, _ := strings.Cut(sections, "\n## ")
	return newest
}

// review holds the actual API against the listing. A line may go if the changelog's newest
// section has its name in backquotes. It returns the listing, with the changes if they are
// accepted, and what is wrong.
func review(listed, actual []string, explanations string, accept bool) (listing, problems []string) {
	for _, line := range without(listed, actual) {
		if name, _, _ := strings.Cut(line, " "); !strings.Contains(explanations, "`"+name+"`") {
			problems = append(problems, "removed or changed, and CHANGELOG.md has no upgrade step for `"+name+"`: "+line)
		}
	}
	if accept && len(problems) == 0 {
		return slices.Sorted(slices.Values(actual)), nil
	}
	for _, line := range without(actual, listed) {
		problems = append(problems, "not listed; if it is there to stay, run with -update: "+line)
	}
	return listed, problems
}

// isPublic leaves out the benchmarks, whose packages are only for each other.
func isPublic(path string) bool {
	return !slices.Contains(strings.Split(path, "/"), "internal") && !strings.HasPrefix(path, modulePath+"/bench/")
}

// publicPackages returns the packages that users build on, as they were compiled.
func publicPackages(t *testing.T) (public []*types.Package) {
	type listed struct {
		ImportPath, Name, Dir, Export string
		GoFiles                       []string
	}
	goList := func(args ...string) (packages []listed) {
		cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-json=ImportPath,Name,Dir,Export,GoFiles"}, args...)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("go list: %v\n%s", err, &stderr)
		}
		for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
			var p listed
			expect.OK(t, decoder.Decode(&p))
			packages = append(packages, p)
		}
		return packages
	}

	var paths []string
	for _, p := range goList("-find", modulePath+"/...") {
		// The test cache knows only of files that this process looks at.
		_, err := os.ReadDir(p.Dir)
		expect.OK(t, err)
		if p.Name != "main" && len(p.GoFiles) > 0 && isPublic(p.ImportPath) {
			paths = append(paths, p.ImportPath)
		}
	}
	exports := map[string]string{}
	for _, p := range goList(append([]string{"-export"}, paths...)...) {
		exports[p.ImportPath] = p.Export
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range paths {
		p, err := compiled.Import(path)
		expect.OK(t, err)
		public = append(public, p)
	}
	return public
}

const sample = `package sample

const Limit = 10
var Default Options
func Open[K comparable](dir string, each func(key K)) error { return nil }
func (Options) Valid() bool { return true }
func (*hidden) Reset() {}

type Options struct { Size int; base }
type base struct { Promoted int }
type Header = hidden
type hidden struct { Key string }
type Clock interface { Now() int64 }
type Sealed interface { seal() }
`

func TestTheAPICheckCanFail(t *testing.T) {
	const breaks, adds, harmless = "removed or changed", "not listed", ""
	listed := listSource(t, sample)
	for _, edit := range []struct{ from, to, want string }{
		{"func Open", "func open", breaks},
		{"dir string", "dir []byte", breaks},
		{"K comparable", "K ~int", breaks},
		{"Limit = 10", "Limit = 11", breaks},
		{"Default Options", "Default *Options", breaks},
		{"Size int", "Size int64", breaks},
		{"Size int", "Size int; incomparable []int", breaks},
		{"Promoted int", "promoted int", breaks},
		{"(Options) Valid", "(*Options) Valid", breaks},
		{"Key string", "Name string", breaks},
		{"Reset()", "Reset(bool)", breaks},
		{"Now() int64", "Now() int", breaks},
		{"Now() int64", "Now() int64; Stop()", breaks},
		{"Now() int64", "Now() int64; seal()", breaks},
		{"seal()", "seal(); More()", adds},
		{"Size int", "Size, Count int", adds},
		{"const Limit", "func New() {}\nconst Limit", adds},
		{"dir string, each func(key K)", "path string, f func(k K)", harmless},
		{"hidden", "renamed", harmless},
	} {
		actual := listSource(t, strings.ReplaceAll(sample, edit.from, edit.to))
		_, problems := review(listed, actual, "", false)
		if got := strings.Join(problems, "\n"); !strings.HasPrefix(got, edit.want) || edit.want == harmless && got != "" {
			t.Errorf("%q to %q: got %q, want %q", edit.from, edit.to, got, edit.want)
		}
		want := actual
		if edit.want == breaks {
			want = listed
		}
		if updated, problems := review(listed, actual, "", true); !slices.Equal(updated, want) || (len(problems) > 0) != (edit.want == breaks) {
			t.Errorf("%q to %q: an update made the changes %q, and reported %q", edit.from, edit.to, changes(listed, updated), problems)
		}
	}
}

func TestTheAPICheckAcceptsARemovalThatTheChangelogExplains(t *testing.T) {
	listed := listSource(t, sample)
	actual := listSource(t, strings.ReplaceAll(sample, "const Limit = 10", ""))
	for text, explained := range map[string]bool{
		"# Changelog\n## Unreleased\n- `sample.Limit` is gone; use 10.\n## Earlier\n": true,
		"# Changelog\n## Unreleased\n## Earlier\n- `sample.Limit` is new.":            false,
		"# Changelog\n## Unreleased\n- `sample.Limits` is gone.":                      false,
	} {
		updated, problems := review(listed, actual, newestSection(strings.Split(text, "\n")), true)
		if (len(problems) == 0) != explained || slices.Equal(updated, actual) != explained {
			t.Errorf("with %q the problems are %q, and the listing changed by %q", text, problems, changes(listed, updated))
		}
	}
}

func TestATypeThatMovesBehindAnAliasKeepsItsLines(t *testing.T) {
	const (
		definitions = `type Config struct { Size int; Kinds []Kind }; type Kind string
			const Fast Kind = "fast"; func (c Config) With(...Kind) *Config { return nil }; `
		open    = `func Open(map[Kind]Config) {}; `
		aliases = `import "@/log"; type Config = log.Settings; type Kind = log.Kind; const Fast = log.Fast; `
	)
	listed := listSources(t, "", definitions+open, "/user", `import "@"; func Use(streambed.Config) {}`)
	moved := strings.ReplaceAll(definitions, "Config", "Settings")
	for _, edit := range []struct{ from, to, broken string }{
		{"", "", ""},
		{"Size int;", "", "streambed.Config.Size"},
		{"[]Kind", "[]string", "streambed.Config.Kinds"},
		{") With(", ") Without(", "streambed.Config.With"},
		{`"fast"`, `"quick"`, "streambed.Fast"},
		{"Config = log.Settings", "Config log.Settings", "streambed.Config.With user.Use"},
		{"Use(log.Settings)", "Use(log.Kind)", "user.Use"},
	} {
		change := func(source string) string { return strings.Replace(source, edit.from, edit.to, 1) }
		actual := listSources(t, "/log", change(moved), "", change(aliases+open), "/user", change(`import "@/log"; func Use(log.Settings) {}`))
		var broken []string
		for _, line := range without(listed, actual) {
			broken = append(broken, strings.Fields(line)[0])
		}
		expect.Equal(t, strings.Join(broken, " "), edit.broken, "the lines lost by", edit.from, "to", edit.to)
		if edit.broken == "" && !slices.Contains(actual, "log.Settings.Kinds field []Kind") {
			t.Errorf("package log is not listed under its own names: %q", actual)
		}
	}
}

func listSource(t *testing.T, source string) []string {
	return listSources(t, "/sample", strings.TrimPrefix(source, "package sample"))
}

// listSources lists packages, each given as its path below the module and then its source.
// A package follows those that it imports, and @ stands for the module's path.
func listSources(t *testing.T, pathsAndSources ...string) []string {
	files := token.NewFileSet()
	checked := checkedPackages{}
	for pair := range slices.Chunk(pathsAndSources, 2) {
		importPath := modulePath + pair[0]
		source := "package " + path.Base(importPath) + ";" + strings.ReplaceAll(pair[1], "@", modulePath)
		file, err := parser.ParseFile(files, "sample.go", source, parser.SkipObjectResolution)
		expect.OK(t, err)
		checked[importPath], err = (&types.Config{Importer: checked}).Check(importPath, files, []*ast.File{file}, nil)
		expect.OK(t, err)
	}
	return list(slices.Collect(maps.Values(checked))...)
}

type checkedPackages map[string]*types.Package

func (c checkedPackages) Import(importPath string) (*types.Package, error) { return c[importPath], nil }
