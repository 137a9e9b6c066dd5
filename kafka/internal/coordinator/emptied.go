package coordinator

import (
	"fmt"
	"time"
)

const (
	// keepEmptied is how often Kafka sweeps away the groups that have neither members nor offsets.
	keepEmptied = 10 * time.Minute
	maxEmptied  = 10_000
)

// emptied remembers the groups whose last member has lately gone. The database forgets such a group
// at once unless it has offsets, but clients expect to list, describe and delete it.
type emptied struct {
	// When newer has half of maxEmptied it replaces older, which bounds both.
	newer, older map[string]emptyGroup
}

type emptyGroup struct {
	groupType, protocolType string
	since                   time.Time
}

func (e *emptied) add(name, groupType, protocolType string) {
	if e.newer == nil || len(e.newer) >= maxEmptied/2 {
		e.older = e.newer
		e.newer = map[string]emptyGroup{}
	}
	delete(e.older, name)
	e.newer[name] = emptyGroup{groupType, fmt.Sprintf("%.100s", protocolType), time.Now()}
}

func (e *emptied) get(name string) (emptyGroup, bool) {
	g, ok := e.newer[name]
	if !ok {
		g, ok = e.older[name]
	}
	return g, ok && time.Since(g.since) < keepEmptied
}

func (e *emptied) forget(name string) {
	delete(e.newer, name)
	delete(e.older, name)
}

func (e *emptied) names() (names []string) {
	for _, groups := range []map[string]emptyGroup{e.newer, e.older} {
		for name, g := range groups {
			if time.Since(g.since) < keepEmptied {
				names = append(names, name)
			}
		}
	}
	return names
}
