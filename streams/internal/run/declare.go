package run

import (
	"context"
	"errors"
	"sync"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

// declared is what an application has said of each topic so far.
type declared struct {
	sync.Mutex
	// configs has the settings of all the steps that name a topic, merged.
	configs map[string]log.Config
	writers map[*topiclog.Topic][]topiclog.Declaration
}

// declarations returns what the steps say of the topics that they create or write, and
// merges their settings. It reports those that conflict, and topics that are someone else's.
func (a *App) declarations() (all []topiclog.Declaration, problems error) {
	for _, n := range a.nodes {
		if n.Source != nil && n.Source.Config != (log.Config{}) {
			all = append(all, topiclog.Declaration{Name: n.Source.Topic, Config: n.Source.Config, Reads: true})
		}
		all = append(all, n.writes(a.name)...)
		if n.Store != nil && n.Store.Changelog {
			problems = errors.Join(problems, a.checkChangelog(n.Store))
		}
	}
	if a.opts.DeadLetters != "" {
		letters, err := a.deadLetterDeclaration()
		all, problems = append(all, letters), errors.Join(problems, err)
	}
	a.declared.configs, a.declared.writers = map[string]log.Config{}, map[*topiclog.Topic][]topiclog.Declaration{}
	var writers, readers []topiclog.Declaration
	for _, d := range all {
		merged, err := topiclog.Merge(d.Name, a.declared.configs[d.Name], d.Config)
		a.declared.configs[d.Name], problems = merged, errors.Join(problems, err)
		if d.Reads {
			readers = append(readers, d)
		} else {
			writers = append(writers, d)
		}
	}
	// Readers come last, to be checked against what the writers have made of a topic.
	return append(writers, readers...), problems
}

// forNewTopic gives d the settings of all steps if its topic is yet to be created. One
// that exists takes only a writer's own.
func (a *App) forNewTopic(d topiclog.Declaration, merged log.Config) topiclog.Declaration {
	if _, missing := a.db.Log().Topic(d.Name); missing != nil {
		d.Config = merged
	}
	return d
}

// declare creates or checks a topic. It refuses to change a setting that another step gave.
func (a *App) declare(ctx context.Context, d topiclog.Declaration) (*topiclog.Topic, error) {
	a.declared.Lock()
	defer a.declared.Unlock()
	merged, err := topiclog.Merge(d.Name, a.declared.configs[d.Name], d.Config)
	if err != nil {
		return nil, err
	}
	topic, err := a.db.Log().Declare(ctx, a.forNewTopic(d, merged))
	if err != nil {
		return nil, err
	}
	a.declared.configs[d.Name] = merged
	if !d.Reads {
		a.declared.writers[topic] = append(a.declared.writers[topic], d)
	}
	return topic, nil
}

// writersOf returns the declarations by which the application writes a topic.
func (a *App) writersOf(t *topiclog.Topic) []topiclog.Declaration {
	a.declared.Lock()
	defer a.declared.Unlock()
	return a.declared.writers[t]
}
