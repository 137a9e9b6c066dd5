package run

import (
	"context"
	"errors"
	"sync"

	"github.com/streambed/streambed/log"
)

// declared is what an application has said of each topic so far.
type declared struct {
	sync.Mutex
	configs map[string]log.Config
}

// declarations returns the topics to create, each with the settings of all that name it.
func (a *App) declarations() (all []log.Declaration, conflicts error) {
	for _, n := range a.nodes {
		if n.Source != nil && n.Source.Config != (log.Config{}) {
			all = append(all, log.Declaration{Name: n.Source.Topic, Config: n.Source.Config})
		}
		all = append(all, n.writes(a.name)...)
	}
	if a.opts.DeadLetters != nil {
		all = append(all, *a.opts.DeadLetters)
	}
	configs := map[string]log.Config{}
	for _, d := range all {
		merged, err := log.Merge(d.Name, configs[d.Name], d.Config)
		configs[d.Name], conflicts = merged, errors.Join(conflicts, err)
	}
	for i := range all {
		all[i].Config = configs[all[i].Name]
	}
	return all, conflicts
}

// declare creates or checks a topic, with d's settings and those that the application
// gave it before. It refuses to change one of those, which another step relies on.
func (a *App) declare(ctx context.Context, d log.Declaration) (_ *log.Topic, err error) {
	a.declared.Lock()
	defer a.declared.Unlock()
	if d.Config, err = log.Merge(d.Name, a.declared.configs[d.Name], d.Config); err != nil {
		return nil, err
	}
	topic, err := a.db.Log().Declare(ctx, d)
	if err == nil {
		a.declared.configs[d.Name] = d.Config
	}
	return topic, err
}
