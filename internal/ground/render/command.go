package render

import (
	"regexp"
	"slices"
	"strings"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:,+-]+$`)

// Command returns a line for the user to paste into a shell, such as "streambed group delete shop --force".
// Stored names in args and flags stay text there: they are quoted, and none is taken for a flag.
func Command(name string, args []string, flags ...string) string {
	words := slices.Concat(args, flags)
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		words = slices.Concat(flags, []string{"--"}, args)
	}
	line := "streambed " + name
	for _, word := range words {
		if !plainWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		line += " " + word
	}
	return line
}
