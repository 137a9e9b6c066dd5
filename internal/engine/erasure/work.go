package erasure

import (
	"fmt"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/engine/work"
	"github.com/streambed/streambed/log"
)

// enterWork goes on to the dead letters that work groups have made of a topic's records. A work group
// stores nothing else of a key.
func (p *plan) enterWork(from arrival) error {
	origin := from.topic.Name()
	all, err := work.LettersOf(p.job.store, p.log, origin)
	for _, letters := range all {
		if from.keys == nil {
			p.missTopic(letters, maybeUnderOtherKeys)
			continue
		}
		matches := func(r *log.Record) bool { return from.keys.matches(r.Key) && work.IsLetterFrom(r, origin) }
		id := fmt.Sprint(letters.ID(), " of a work group from ", from.topic.ID(), " ", from.keys)
		target := topicTarget{id, letters, topiclog.Erasure{Matches: matches}}
		// A redriven letter may fail during the first pass. The second reads only what is new, and finds its letter.
		p.topics = append(p.topics, target, target)
		p.reach(letters, from.keys)
	}
	return err
}
