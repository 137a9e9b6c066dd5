package engine

import (
	"errors"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// catalogs implements group.Applications from the applications' stored catalogs.
type catalogs struct{ store *store.Store }

func (c catalogs) Exists(name string) (bool, error) {
	_, found, err := c.store.Get(layout.CatalogKey(name))
	return found, err
}

func (c catalogs) Inputs() (map[string][]string, error) {
	inputs := map[string][]string{}
	prefix := layout.CatalogKey("")
	err := store.ScanPrefix(c.store, prefix, func(key, _ []byte) error {
		name := string(key[len(prefix):])
		catalog, err := layout.LoadCatalog(c.store, name)
		// A damaged catalog must not keep the database from opening. Its application reports it.
		if err != nil && !errors.Is(err, errs.Corrupt) {
			return err
		}
		var topics []string
		for _, step := range catalog.Steps {
			if step.Source != "" {
				topics = append(topics, step.Source)
			}
		}
		inputs[name] = topics
		return nil
	})
	return inputs, err
}
