package run

import (
	"context"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// ownChangelog returns the changelog of one of an application's stores, or nil if there
// is none or the topic of that name is someone else's.
func ownChangelog(l *topiclog.Log, app string, c layout.Catalog, store string) *topiclog.Topic {
	t, err := l.Topic(changelogName(app, store))
	if err != nil {
		return nil
	}
	// In format 1 only the catalog tells, by the topic's id.
	if t.Owner() == (topiclog.Owner{Application: app, Store: store}) || t.Owner() == (topiclog.Owner{}) && t.ID() == c.Stores[store].Changelog {
		return t
	}
	return nil
}

// claimChangelogs records the owner of each changelog of format 1, before the catalog
// forgets one that is turned off.
func (a *App) claimChangelogs(ctx context.Context) error {
	for store := range a.catalog.Stores {
		if t := ownChangelog(a.db.Log(), a.name, a.catalog, store); t != nil {
			d := topiclog.Declaration{Name: t.Name(), Owner: topiclog.Owner{Application: a.name, Store: store}}
			if _, err := a.db.Log().Declare(ctx, d); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkChangelog reports why the topic that has the name of a store's changelog cannot
// be taken for it. The log itself refuses one that has another owner.
func (a *App) checkChangelog(s *StoreSpec) error {
	t, err := a.db.Log().Topic(changelogName(a.name, s.Name))
	if err != nil || t.Owner() != (topiclog.Owner{}) {
		return nil //nolint:nilerr // a missing topic is nobody's
	}
	if ownChangelog(a.db.Log(), a.name, a.catalog, s.Name) != nil || a.isUnused(t) || a.wasCopiedHere() && t.Config().Compact {
		return nil
	}
	return errs.New(errs.Invalid, "application %s: topic %s has the name of the changelog of store %s, but was not made for it; "+
		"rename the store or delete the topic or, if it is a copy of that changelog, copy the application's offsets too",
		a.name, t.Name(), s.Name)
}

// isUnused reports whether a topic has had no writer, as when a reader has created it.
func (a *App) isUnused(t *topiclog.Topic) bool {
	keyCodec, _ := t.Codecs()
	return keyCodec == "" && !t.WasWritten()
}

// wasCopiedHere reports whether the application has offsets in its input but has never
// been started here, which is how it is moved together with its changelogs.
func (a *App) wasCopiedHere() bool {
	return a.catalog.ID == 0 && slices.ContainsFunc(a.nodes, func(n *Node) bool {
		if n.Source == nil {
			return false
		}
		t, err := a.db.Log().Topic(n.Source.Topic)
		return err == nil && len(a.db.Groups().Offsets(a.name, t)) > 0
	})
}

// DeadLetterName is the name of an application's dead letters, unless it is given another.
func DeadLetterName(app string) string { return app + "-dead-letters" }

// deadLetterDeclaration gives the topic of dead letters an owner, unless it is the user's.
// The user's takes letters only if the user has named it, in the options or in a step.
func (a *App) deadLetterDeclaration() (topiclog.Declaration, error) {
	d := topiclog.Declaration{Name: a.opts.DeadLetters}
	for _, n := range a.nodes {
		if slices.ContainsFunc(n.Sinks, func(sink topiclog.Declaration) bool { return sink.Name == d.Name }) {
			return d, nil
		}
	}
	t, _ := a.db.Log().Topic(d.Name)
	switch {
	case t == nil || a.isUnused(t):
		d.Owner.Application = a.name
	case a.opts.DeadLettersNamed || t.Owner() != (topiclog.Owner{}):
	case endsWithDeadLetters(t): // it is of format 1, or a copy
		d.Owner.Application = a.name
	default:
		return d, errs.New(errs.Invalid, "application %s: topic %s has the name of its dead letters, but was not made for them; "+
			"name that topic or another in Options.DeadLetterTopic", a.name, d.Name)
	}
	return d, nil
}

// endsWithDeadLetters reports whether a topic's newest records are dead letters or, if
// none is left, whether it has had no typed writer.
func endsWithDeadLetters(t *topiclog.Topic) bool {
	newest := t.Newest()
	if len(newest) == 0 {
		keyCodec, _ := t.Codecs()
		return keyCodec == ""
	}
	return slices.ContainsFunc(newest, func(r log.Record) bool {
		return slices.ContainsFunc(r.Headers, func(h log.Header) bool { return h.Key == headerPrefix+stepHeader })
	})
}
