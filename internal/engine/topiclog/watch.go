package topiclog

import (
	"slices"

	"github.com/streambed/streambed/internal/ground/wake"
)

// Watch notifies signal whenever a topic with one of the names is created,
// changed, written or deleted, until stop is called. No names means any topic.
func (l *Log) Watch(signal wake.Signal, names ...string) (stop func()) {
	names = slices.Clone(names)
	if len(names) == 0 {
		names = []string{""}
	}
	w := &l.watchers
	w.Lock()
	defer w.Unlock()
	for _, name := range names {
		w.byTopic[name] = append(w.byTopic[name], signal)
	}
	return func() {
		w.Lock()
		defer w.Unlock()
		for _, name := range names {
			w.byTopic[name] = slices.DeleteFunc(w.byTopic[name], func(s wake.Signal) bool { return s == signal })
			if len(w.byTopic[name]) == 0 {
				delete(w.byTopic, name)
			}
		}
	}
}

func (l *Log) notify(name string) {
	l.watchers.Lock()
	defer l.watchers.Unlock()
	for _, watched := range [...]string{name, ""} {
		for _, signal := range l.watchers.byTopic[watched] {
			signal.Notify()
		}
	}
	for _, c := range l.watchers.changes {
		c.add(name)
	}
}

// WakeAll tells every watcher that its topics have changed.
func (l *Log) WakeAll() {
	topics := l.Topics()
	l.watchers.Lock()
	defer l.watchers.Unlock()
	for _, signals := range l.watchers.byTopic {
		for _, signal := range signals {
			signal.Notify()
		}
	}
	for _, c := range l.watchers.changes {
		for _, t := range topics {
			c.add(t.name)
		}
	}
}

// Changes gathers the topics that are created, changed or written, for someone who
// looks after all of them and must not pay for the idle ones.
type Changes struct {
	log    *Log
	signal wake.Signal
	only   map[string]bool     // the names that it watches; empty means all
	names  map[string]struct{} // under the watchers' lock
}

// WatchChanges notifies signal when there are changes to take, until they are stopped. No
// names means any topic.
func (l *Log) WatchChanges(signal wake.Signal, names ...string) *Changes {
	c := &Changes{log: l, signal: signal, names: map[string]struct{}{}, only: map[string]bool{}}
	for _, name := range names {
		c.only[name] = true
	}
	l.watchers.Lock()
	defer l.watchers.Unlock()
	l.watchers.changes = append(l.watchers.changes, c)
	return c
}

func (c *Changes) add(name string) {
	if len(c.only) > 0 && !c.only[name] {
		return
	}
	if _, known := c.names[name]; !known {
		c.names[name] = struct{}{}
		c.signal.Notify()
	}
}

// Take returns the topics that have changed since it was last called, and still exist.
func (c *Changes) Take() (topics []*Topic) {
	l := c.log
	names := c.takeNames()
	l.store.RLock()
	defer l.store.RUnlock()
	for name := range names {
		if t := l.visible[name]; t != nil {
			topics = append(topics, t)
		}
	}
	return topics
}

func (c *Changes) takeNames() map[string]struct{} {
	c.log.watchers.Lock()
	defer c.log.watchers.Unlock()
	names := c.names
	c.names = map[string]struct{}{}
	return names
}

// Stop ends the gathering.
func (c *Changes) Stop() {
	w := &c.log.watchers
	w.Lock()
	defer w.Unlock()
	w.changes = slices.DeleteFunc(w.changes, func(other *Changes) bool { return other == c })
}
