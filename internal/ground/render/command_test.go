package render_test

import (
	"testing"

	"github.com/streambed/streambed/internal/ground/render"
)

func TestNamesStayTextInACommand(t *testing.T) {
	for name, want := range map[string]string{
		"shop-eu":   `streambed group delete shop-eu --force`,
		"two words": `streambed group delete 'two words' --force`,
		"$(id)'s":   `streambed group delete '$(id)'\''s' --force`,
		"--yes":     `streambed group delete --force -- --yes`,
		"a\n":       "streambed group delete 'a\n' --force",
	} {
		if got := render.Command("group delete", []string{name}, "--force"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
