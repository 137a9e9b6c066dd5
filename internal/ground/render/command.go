package render

import (
	"regexp"
	"slices"
	"strings"
)

// plainWord leaves out a comma that stands alone, which would pass for punctuation in a message.
var plainWord = regexp.MustCompile(`^[\w./:@+-][\w./:@+,-]*$`)

// Command returns a line for the user to paste into a shell, such as "streambed group delete shop --force".
// Stored names in args and flags stay text there: they are quoted, and none is taken for a flag.
func Command(name string, args []string, flags ...string) string {
	words := slices.Concat(args, flags)
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		words = slices.Concat(flags, []string{"--"}, args)
	}
	line := "streambed " + name
	for _, word := range words {
		line += " " + ShellWord(word)
	}
	return line
}

// ShellWord quotes word for a POSIX shell, unless it can be typed as it is. The standard
// library has no such call: in what strconv.Quote returns, a shell still expands $(id).
func ShellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
