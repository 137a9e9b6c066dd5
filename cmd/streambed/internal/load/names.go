package load

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/streambed/streambed/internal/ground/render"
)

// match returns which of n names the user means by want, or -1. The same spelling wins;
// failing that, case, spaces, hyphens and underscores do not count.
func match(want string, n int, name func(int) string) (int, error) {
	for i := range n {
		if name(i) == want {
			return i, nil
		}
	}
	found := -1
	folded := fold(want)
	for i := range n {
		if fold(name(i)) != folded {
			continue
		}
		if found >= 0 {
			return 0, fmt.Errorf("%q could be %s or %s; spell it as the one you mean", want, render.Excerpt(name(found)), render.Excerpt(name(i)))
		}
		found = i
	}
	return found, nil
}

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFC.String(name))
}

func noSuchField(want string, n int, name func(int) string) error {
	if n == 0 {
		return fmt.Errorf("there is no field %q, nor any other", want)
	}
	return fmt.Errorf("there is no field %q; the fields are %s", want, listNames(n, name))
}

// listNames returns the first of n names, for a message.
func listNames(n int, name func(int) string) string {
	const most = 20
	var names []string
	for i := range min(n, most) {
		names = append(names, render.Excerpt(name(i)))
	}
	if n > most {
		names = append(names, fmt.Sprintf("and %d more", n-most))
	}
	return strings.Join(names, ", ")
}
