package run

import (
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
)

// sourceTopics returns the topics that reach n.
func sourceTopics(n *Node) (topics []string) {
	for _, up := range n.upstream() {
		if up.Source != nil {
			topics = append(topics, up.Source.Topic)
		}
	}
	return topics
}

// writes returns the topics that n writes, in an application of that name.
func (n *Node) writes(app string) []topiclog.Declaration {
	if n.Store != nil && n.Store.Changelog {
		return []topiclog.Declaration{n.Store.changelog(app)}
	}
	return n.Sinks
}

// loopTopics returns each topic that is both written and read, with the topics
// that feed it.
func loopTopics(app string, nodes []*Node) map[string][]string {
	feeds := map[string][]string{}
	for _, n := range nodes {
		for _, sink := range n.writes(app) {
			if slices.ContainsFunc(nodes, func(r *Node) bool { return r.Source != nil && r.Source.Topic == sink.Name }) {
				feeds[sink.Name] = append(feeds[sink.Name], sourceTopics(n)...)
			}
		}
	}
	return feeds
}

// Cycles returns the topics whose records can come back to them.
func Cycles(app string, nodes []*Node) (topics []string) {
	feeds := loopTopics(app, nodes)
	for _, topic := range slices.Sorted(maps.Keys(feeds)) {
		if slices.Contains(feeders(feeds, topic), topic) {
			topics = append(topics, topic)
		}
	}
	return topics
}

// feeders returns all the topics whose records can reach one, given what loopTopics returns.
func feeders(feeds map[string][]string, topic string) []string {
	reached := slices.Compact(slices.Sorted(slices.Values(feeds[topic])))
	for i := 0; i < len(reached); i++ {
		for _, earlier := range feeds[reached[i]] {
			if !slices.Contains(reached, earlier) {
				reached = append(reached, earlier)
			}
		}
	}
	return reached
}
