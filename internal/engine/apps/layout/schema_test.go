package layout

import (
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestASchemaReadsAsASentence(t *testing.T) {
	codecs := map[Role]string{Keys: "string", Values: "json"}
	for want, s := range map[string]Schema{
		"processor": {Settings: Settings{Kind: KindProcessor}},
		"suppression of string to json with limit 0 ms":               {Settings: Settings{Kind: KindSuppression}, Codecs: codecs},
		"sorting buffer of string to json with grace forever":         {Settings: Settings{Kind: KindSort, GraceMillis: Forever}, Codecs: codecs},
		"buffer of waiting records of string to json with grace 0 ms": {Settings: Settings{Kind: KindWaiting}, Codecs: codecs},
		"session store of windowed string to json with windows": {
			Settings: Settings{Kind: KindSessionStore, Window: CustomWindows, RetentionMillis: Forever}, Codecs: codecs, KeyWindows: 1,
		},
		"reduce of windowed string to json with sessions with gap 1 ms, grace forever, retained 0 ms": {
			Settings: Settings{Kind: KindReduce, Window: SessionWindows, GapMillis: 1, GraceMillis: Forever}, Codecs: codecs, KeyWindows: 1,
		},
		"count of windowed string to int64 over json with sliding windows of 1 ms, grace 2 ms, retained 3 ms": {
			Settings: Settings{Kind: KindCount, Window: SlidingWindows, SizeMillis: 1, GraceMillis: 2, RetentionMillis: 3},
			Codecs:   map[Role]string{Keys: "string", Values: "int64", InputValues: "json"}, KeyWindows: 1,
		},
		"join of streams of string to json and bytes with 1 ms before, 2 ms after, grace 3 ms": {
			Settings: Settings{Kind: KindStreamJoin, Join: InnerJoin, BeforeMillis: 1, AfterMillis: 2, GraceMillis: 3},
			Codecs:   map[Role]string{Keys: "string", LeftValues: "json", RightValues: "bytes"},
		},
		"left join by foreign windowed int64 key of string to json": {
			Settings: Settings{Kind: KindForeignKeyJoin, Join: LeftJoin},
			Codecs:   map[Role]string{Keys: "string", Values: "json", ForeignKeys: "int64"}, ForeignKeyWindows: 1,
		},
	} {
		expect.Equal(t, s.String(), want)
	}
}

func TestACatalogWithAnImpossibleNumberOfWindowsIsDamaged(t *testing.T) {
	for windows, want := range map[int]bool{-1: false, 0: true, 2: true, 1 << 30: false} {
		for _, schema := range []Schema{{KeyWindows: windows}, {ForeignKeyWindows: windows}} {
			c := Catalog{ID: 1, LastStore: 1, Stores: map[string]Store{"s": {ID: 1, Schema: schema}}}
			expect.Equal(t, c.sound(), want)
		}
	}
}
