package erasure

import (
	"context"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
)

// A job is the erasure of some keys from one topic.
type job struct {
	*Eraser
	Request
	topic  *topiclog.Topic
	source topiclog.Erasure
	sharing

	// erasures has those of the other topics, by target, so that a second pass reads only what is new.
	erasures map[string]*topiclog.Erasure
	// held has the applications that are halted, with what each has retracted.
	held map[string]*Retraction
	// intent is where the job is stored, if it is.
	intent []byte
	// ranges are the store's keys to scrub.
	ranges [][2][]byte
	report report
}

func (e *Eraser) newJob(t *topiclog.Topic, r Request) *job {
	return &job{
		Eraser: e, Request: r, topic: t, source: newKeySet("", r.Keys).erasure(),
		sharing:  sharing{shared: map[destination]map[int]bool{}, searched: map[string]map[int]bool{}},
		erasures: map[string]*topiclog.Erasure{}, held: map[string]*Retraction{},
	}
}

func (j *job) eraseSource(ctx context.Context) error {
	records, err := j.eraseRecords(ctx, j.topic, &j.source)
	j.report.records += records
	return err
}

// eraseRecords begins with the scheduled messages, since one may become a record meanwhile.
func (j *job) eraseRecords(ctx context.Context, t *topiclog.Topic, e *topiclog.Erasure) (int64, error) {
	scheduled, err := j.scheduler.Erase(ctx, t, e.Matches)
	if err != nil {
		return scheduled, err
	}
	records, err := j.cleaner.Erase(ctx, t, e)
	return scheduled + records, err
}

// erasedRanges returns the store's keys under which eraseRecords can have removed something.
func erasedRanges(t *topiclog.Topic, e *topiclog.Erasure) [][2][]byte {
	return append(t.ErasedRanges(e), prefixRange(keyspace.Schedules.Topic(t.ID())))
}

// remove takes the steps up to the scrubbing of the files, once eraseSource has been called.
func (j *job) remove(ctx context.Context) error {
	// Even if nothing is found: the files may still have what was compacted or trimmed away. And
	// the cursors in catalogs, like intents, have keys.
	j.ranges = append(erasedRanges(j.topic, &j.source), prefixRange(keyspace.Apps.Key()), prefixRange(intentPrefix))
	p, err := j.plan(ctx)
	if err != nil {
		return err
	}
	if err := j.eraseTopics(ctx, p.topics); err != nil {
		return err
	}
	if len(p.apps) > 0 {
		err = j.holdAll(ctx)
	} else {
		j.report.unreached = p.unreached
	}
	if err == nil && j.intent != nil {
		err = j.dropKeyFromIntent(context.WithoutCancel(ctx))
	}
	if err != nil {
		return err
	}
	return j.reportEmptiedGroups(p)
}

// eraseTopics passes over a topic that has been deleted, since that takes its records with it.
func (j *job) eraseTopics(ctx context.Context, targets []topicTarget) error {
	for _, target := range targets {
		if j.erasures[target.id] == nil {
			j.erasures[target.id] = &target.erasure
			j.ranges = append(j.ranges, erasedRanges(target.topic, &target.erasure)...)
		}
		if err := j.eraseTopic(ctx, target.topic, j.erasures[target.id]); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) eraseTopic(ctx context.Context, t *topiclog.Topic, e *topiclog.Erasure) error {
	records, err := j.eraseRecords(ctx, t, e)
	j.report.removed(compact.Place{Topic: t.Name()}, records)
	if t.Err() != nil {
		return nil //nolint:nilerr // it has been deleted
	}
	return err
}

// finishHeld takes steps 4 and 5. It cannot be cancelled, since a store that is half swept must not be used.
func (j *job) finishHeld(ctx context.Context, p *plan) error {
	j.report.unreached = append(j.report.unreached, p.unreached...)
	if len(p.apps) == 0 {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	if err := j.storeIntent(ctx); err != nil {
		return err
	}
	if err := j.eraseSource(ctx); err != nil && j.topic.Err() == nil {
		return err
	}
	if err := j.eraseTopics(ctx, p.topics); err != nil {
		return err
	}
	for _, app := range p.apps {
		j.ranges = append(j.ranges, app.ranges()...)
		if err := j.sweepApplication(ctx, app); err != nil {
			return err
		}
	}
	j.reportLostSides(p)
	return nil
}

// ranges returns the keys of all the stores that the erased records have fed.
func (a *application) ranges() [][2][]byte {
	ranges := [][2][]byte{prefixRange(layout.StorePrefix(a.catalog.ID, 0))}
	for _, name := range a.fed {
		for _, prefix := range a.prefixes(name) {
			ranges = append(ranges, prefixRange(prefix))
		}
	}
	return ranges
}

func prefixRange(prefix []byte) [2][]byte { return [2][]byte{prefix, store.After(prefix)} }
