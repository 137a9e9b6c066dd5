package main

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// passages holds pieces of text that end between words, keyed by their file's name.
var passages = streambed.Topic[string, string]{Name: "passages"}

func countWords(t *streams.Topology) streams.KTable[string, int64] {
	words := streams.FlatMapValues(streams.From(t, passages), func(_, text string) []string {
		// NFC gives é one spelling, whether or not its accent is a character of its own.
		return strings.FieldsFunc(norm.NFC.String(strings.ToLower(text)), separates)
	})
	return streams.GroupBy(words, func(_, word string) string { return word }).Count("counts")
}

// separates reports whether r is no part of a word. Marks are the accents and vowel
// signs that follow a letter, except for the invisible ones that follow an emoji.
func separates(r rune) bool {
	return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) || unicode.Is(unicode.Variation_Selector, r)
}
