package layout

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

// declaredKinds reads the package's source, so that no kind can be added without this test's knowing.
func declaredKinds(t *testing.T) (kinds []Kind) {
	names, err := filepath.Glob("*.go")
	expect.OK(t, err)
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		expect.OK(t, err)
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || len(spec.Values) != 1 {
				continue
			}
			of, _ := spec.Type.(*ast.Ident)
			if text, ok := spec.Values[0].(*ast.BasicLit); ok && of != nil && of.Name == "Kind" {
				kind, err := strconv.Unquote(text.Value)
				expect.OK(t, err)
				kinds = append(kinds, Kind(kind))
			}
		}
	}
	return kinds
}

func TestEveryKindCanBeErased(t *testing.T) {
	kinds := declaredKinds(t)
	if len(kinds) < len(format1Kinds) {
		t.Fatalf("found only the kinds %q", kinds)
	}
	for _, kind := range kinds {
		if _, err := (Schema{Settings: Settings{Kind: kind}}).ReadPart(PartClock); err != nil {
			t.Errorf("entry.go does not say where a store of kind %q has its keys", kind)
		}
	}
	_, err := Schema{Settings: Settings{Kind: "new"}}.ReadPart(PartRows)
	expect.Error(t, err, ErrUnknownEntry)
	_, err = Schema{Settings: Settings{Kind: KindTable}}.ReadPart(PartLeft)
	expect.Error(t, err, ErrUnknownEntry)
}

func FuzzEntryKey(f *testing.F) {
	kinds := []Kind{KindVersioned, KindForeignKeyJoin, KindStreamJoin, KindSort, KindIndex, KindDistinct}
	f.Add(byte(0), byte(0), PartHistory, AppendWindow(nil, []byte("a\x00"), 1, 2), []byte{})
	f.Add(byte(2), byte(1), PartClosing, append(AppendInt(nil, 5), NumberedEntry), []byte{})
	f.Add(byte(3), byte(0), PartLeft, []byte{}, []byte{0, 0, 0, 2, 'a'})
	f.Fuzz(func(t *testing.T, kind, windows, number byte, entry, value []byte) {
		schema := Schema{Settings: Settings{Kind: kinds[int(kind)%len(kinds)]}, KeyWindows: int(windows % 3)}
		part, err := schema.ReadPart(number)
		if err != nil {
			return
		}
		key, _, err := part.Key(bytes.Clone(entry), value)
		if err == nil && key != nil && !part.Range(key).Contains(entry) {
			t.Errorf("entry %q has the key %q, and is outside that key's range", entry, key)
		}
	})
}
