package render

import "unicode/utf8"

// Clip returns at most the first n bytes of text, and splits no character.
func Clip[T string | []byte](text T, n int) T {
	if len(text) <= n {
		return text
	}
	shortest := max(n-utf8.UTFMax+1, 0)
	for n > shortest && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n]
}
