package render

import (
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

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

// Twelve digits always fit a time.Duration.
var inMillis = regexp.MustCompile(`\b\d{1,12} ms\b`)

// RespellDurations rewrites the durations that text gives in milliseconds, as the
// description of a store's windows does.
func RespellDurations(text string, spell func(time.Duration) string) string {
	return inMillis.ReplaceAllStringFunc(text, func(match string) string {
		millis, _ := strconv.ParseInt(strings.TrimSuffix(match, " ms"), 10, 64)
		return spell(time.Duration(millis) * time.Millisecond)
	})
}
