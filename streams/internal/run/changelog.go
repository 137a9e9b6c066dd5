package run

import (
	"context"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/shape"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams/internal/state"
)

// copyBytes is how much of a store or a changelog is copied in one commit.
const copyBytes = 4 << 20

func changelogName(app, store string) string { return app + "-" + store + "-changelog" }

// ValidChangelog reports why a store cannot have a changelog.
func ValidChangelog(app, store string) error {
	return topiclog.Validate(changelogName(app, store), log.Config{})
}

// IsChangelog reports whether one of an application's stores logs to a topic. Any
// other record there would become a row when the store is rebuilt.
func IsChangelog(app string, nodes []*Node, topic string) bool {
	return slices.ContainsFunc(nodes, func(n *Node) bool {
		return n.Store != nil && n.Store.Changelog && changelogName(app, n.Store.Name) == topic
	})
}

func (s *StoreSpec) changelog(app string) topiclog.Declaration {
	d := topiclog.Declaration{
		Name: changelogName(app, s.Name), Config: log.Config{Compact: true, MaxRecordBytes: state.MaxRowBytes},
		KeyCodec: "bytes", ValueCodec: "bytes", Owner: topiclog.Owner{Application: app, Store: s.Name},
	}
	if s.Plain {
		d.KeyCodec, d.ValueCodec = s.KeyFormat(), s.Codecs[layout.Values]
		d.Types = topiclog.Types{Key: s.shapes()[layout.Keys], Value: s.shapes()[layout.Values]}
		if s.KeyWindows > 0 {
			d.Types.Key = shape.Named(d.KeyCodec) // the store's shape is only that of the key inside the window
		}
	}
	return d
}

// canRebuild reports whether a store has a changelog to be filled from.
func (a *App) canRebuild(s *StoreSpec) bool {
	t, err := a.db.Log().Topic(changelogName(a.name, s.Name))
	return s.Changelog && err == nil && t.WasWritten()
}

// A changelog is a store's topic, in a running application.
type changelog struct {
	spec   *StoreSpec
	topic  *topiclog.Topic
	prefix []byte // of the store's keys
}

func (a *App) changelogs() (all []changelog) {
	for _, n := range a.nodes {
		if s := n.Store; s != nil && s.Changelog {
			prefix := layout.StorePrefix(a.catalog.ID, a.catalog.Stores[s.Name].ID)
			all = append(all, changelog{s, a.topics[changelogName(a.name, s.Name)], prefix})
		}
	}
	return all
}

// logChanges adds a round's changes of state to its outputs.
func (a *App) logChanges(w *state.Writes, to *outputs) error {
	now := a.db.Clock().Now().UnixMilli()
	for _, c := range a.logged {
		for key, value := range w.Under(c.prefix) {
			if err := c.add(to, key, value, now); err != nil {
				return err
			}
		}
	}
	return nil
}

// add logs one key of the store, given without the store's prefix. The changed keys of a watched table
// belong to this database alone, and all else that a plain store has follows from its rows.
func (c changelog) add(to *outputs, key, value []byte, now int64) (err error) {
	if part := key[0]; part == layout.PartChanges || c.spec.Plain && part != layout.PartRows {
		return nil
	}
	r := typed.Placed{Entry: log.Entry{Value: value, Time: now}}
	r.Key, err = c.loggedKey(key)
	if err == nil && c.spec.Plain && value != nil {
		r.Time, r.Value, err = layout.SplitRow(value)
	}
	if err != nil {
		return errs.New(errs.Corrupt, "store %s: %w", c.spec.Name, err)
	}
	r.Partition = partition.Hash(r.Key, c.topic.Partitions())
	if err := c.topic.Admit(r.Partition, &r.Entry); err != nil {
		return err
	}
	to.add(c.topic, &r)
	return nil
}

// restore undoes add.
func (c changelog) restore(to *state.Writes, r *log.Record) error {
	key, err := c.storedKey(r.Key)
	if err != nil {
		return errs.New(errs.Corrupt, "topic %s has a record that is not from store %s: %w; reset the application",
			c.topic.Name(), c.spec.Name, err)
	}
	value := r.Value
	if c.spec.Plain && value != nil {
		value = append(layout.AppendRowTime(nil, r.Time), value...)
		if c.spec.ExpiryMillis > 0 {
			to.Put(c.prefix, c.spec.ExpiryEntry(r.Time, key[1:]), []byte{})
		}
	}
	to.Put(c.prefix, key, value)
	return nil
}

// loggedKey returns the key of an entry's records. That is the codec's own for a plain
// row without a window, and otherwise the entry's key as format 1 stores it.
func (c changelog) loggedKey(stored []byte) ([]byte, error) {
	if c.spec.Plain && c.spec.KeyWindows == 0 {
		return layout.OrderOf(c.spec.Codecs[layout.Keys]).Undo(stored[1:])
	}
	key, err := c.spec.KeyToFormat1(stored)
	if err == nil && c.spec.Plain {
		key = key[1:]
	}
	return key, err
}

// storedKey undoes loggedKey.
func (c changelog) storedKey(logged []byte) ([]byte, error) {
	switch {
	case !c.spec.Plain:
		return c.spec.KeyFromFormat1(logged)
	case c.spec.KeyWindows > 0:
		return c.spec.KeyFromFormat1(append([]byte{layout.PartRows}, logged...))
	}
	return layout.OrderOf(c.spec.Codecs[layout.Keys]).Append([]byte{layout.PartRows}, logged)
}

// alignChangelogs fills each new store from its changelog, and each new changelog
// from its store. The catalog says so only afterwards, so a crash repeats the work.
func (a *App) alignChangelogs(ctx context.Context) error {
	for _, c := range a.changelogs() {
		have := a.catalog.Stores[c.spec.Name]
		var err error
		switch {
		case have.Rebuilding:
			err = a.rebuild(ctx, c)
		case have.Changelog != c.topic.ID():
			c.topic, err = a.relog(ctx, c)
		default:
			continue
		}
		if err != nil {
			return err
		}
		rebuilt := have.Rebuilding
		have.Rebuilding, have.Changelog = false, c.topic.ID()
		a.catalog.Stores[c.spec.Name], a.topics[c.topic.Name()] = have, c.topic
		if err := a.db.Store().Commit(ctx, a.catalog.Save(a.name)); err != nil {
			return err
		}
		if rebuilt {
			if err := a.checkRebuilt(c.spec); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *App) rebuild(ctx context.Context, c changelog) error {
	// An attempt that was cut short may have left rows whose tombstones have since expired.
	if err := a.db.Store().Commit(ctx, store.Funcs{OnApply: func(w *store.Writer) { w.DeletePrefix(c.prefix) }}); err != nil {
		return err
	}
	cut, hold, err := a.db.Log().HeldCut(c.topic)
	if err != nil {
		return err
	}
	if !hold.IsZero() {
		return errs.New(errs.InUse, "application %s: a Kafka transaction is open in its changelog %s; start it once that has ended",
			a.name, c.topic.Name())
	}
	w := &state.Writes{}
	for p, bounds := range cut[0] {
		// A changelog that was trimmed is not all of the store, so that is an error.
		reader, err := c.topic.NewReader(p, 0)
		if err != nil {
			return err
		}
		reader.SetBaseline(c.topic.Deletions(p).ForNewReader())
		for err == nil {
			var r *log.Record
			if r, err = reader.Next(bounds.End); r == nil {
				break
			}
			if r.Key != nil {
				err = c.restore(w, r)
			}
			if err == nil && w.Size() >= copyBytes {
				err, w = a.db.Store().Commit(ctx, w), &state.Writes{}
			}
		}
		if err != nil {
			return err
		}
	}
	return a.db.Store().Commit(ctx, w)
}

// relog writes all of a store into its changelog, which it first replaces if that
// holds anything.
func (a *App) relog(ctx context.Context, c changelog) (_ *topiclog.Topic, err error) {
	if c.topic.WasWritten() {
		if err := a.db.Store().Commit(ctx, a.db.Deletion(c.topic)...); err != nil {
			return nil, err
		}
		if c.topic, err = a.declare(ctx, c.spec.changelog(a.name)); err != nil {
			return nil, err
		}
	}
	var out outputs
	commit := func() error {
		ops, err := a.seal(out)
		out = outputs{}
		if len(ops) == 0 {
			return err
		}
		return a.db.Store().Commit(ctx, ops...)
	}
	now := a.db.Clock().Now().UnixMilli()
	err = store.Walk(ctx, a.db.Store(), c.prefix, store.After(c.prefix), func(key, value []byte) error {
		if err := c.add(&out, key[len(c.prefix):], append([]byte{}, value...), now); err != nil || out.size() < copyBytes {
			return err
		}
		return commit()
	})
	if err != nil {
		return nil, err
	}
	return c.topic, commit()
}
