package layout_test

import (
	"testing"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
)

// A commit that finds the disk full is checked again, after another has taken its number.
func TestANewApplicationTakesTheNumberOfTheCommitThatStoresIt(t *testing.T) {
	var catalog layout.Catalog
	save := catalog.Save("app")
	expect.OK(t, save.Check(&store.Writer{Number: 7}))
	expect.OK(t, save.Check(&store.Writer{Number: 8}))
	expect.OK(t, catalog.Save("app").Check(&store.Writer{Number: 9}))
	expect.Equal(t, catalog.ID, 8)
}
