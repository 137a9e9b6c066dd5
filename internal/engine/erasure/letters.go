package erasure

import (
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

// The headers of a dead letter that tell where it is from.
const (
	stepHeader  = "streambed.step"
	topicHeader = "streambed.topic"
)

// deadLetters returns the topics that may have some of the application's. In format 1 only the default name tells.
func (a *application) deadLetters(l *topiclog.Log) (topics []*topiclog.Topic) {
	for _, name := range append([]string{a.name + "-dead-letters"}, a.trails.DeadLetters...) {
		if t, err := l.Topic(name); err == nil && !slices.Contains(topics, t) {
			topics = append(topics, t)
		}
	}
	return topics
}

// letterErasure picks the letters of a key's input records, and those of what was due for the key in some stores.
func (a *application) letterErasure(from arrival, stores []storeTarget) topiclog.Erasure {
	stores = slices.Clone(stores)
	unrelated := a.stepsNotFedBy(from.topic.Name())
	return topiclog.Erasure{Matches: func(r *log.Record) bool {
		step, isLetter := lastHeader(r, stepHeader)
		origin, hasOrigin := lastHeader(r, topicHeader)
		name, _, _ := strings.Cut(step, " (") // the line that declared it follows
		switch {
		case !isLetter, hasOrigin && origin != from.topic.Name(), !hasOrigin && unrelated[name]:
			return false
		case hasOrigin && from.keys.matches(r.Key):
			return true
		}
		return slices.ContainsFunc(stores, func(s storeTarget) bool { return s.keys.matches(r.Key) })
	}}
}

// lastHeader looks from the end, since a letter's own headers follow those of its record.
func lastHeader(r *log.Record, name string) (value string, ok bool) {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == name {
			return string(h.Value), true
		}
	}
	return "", false
}

// stepsNotFedBy returns the names that only such steps have as get nothing from a topic.
func (a *application) stepsNotFedBy(topic string) map[string]bool {
	fed := map[int]bool{}
	unrelated := map[string]bool{}
	for id, step := range a.catalog.Steps {
		fed[id] = step.Source == topic || slices.ContainsFunc(step.Inputs, func(input int) bool { return fed[input] })
		wasUnrelated, seen := unrelated[step.Name]
		unrelated[step.Name] = !fed[id] && (wasUnrelated || !seen)
	}
	return unrelated
}
