package consumergroup

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
)

const (
	memberBytes = 2 << 10
	// topicBytes is about what a member's subscription takes for each topic, apart from its name.
	topicBytes = 48

	maxPatternBytes        = 64 << 10
	maxPatternInstructions = 64 << 10
	instructionBytes       = 64
)

// A TopicID tells a topic from an earlier one of the same name.
type TopicID = [16]byte

// A Partition is one partition of a topic.
type Partition struct {
	Topic TopicID
	Index int32
}

func comparePartitions(a, b Partition) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

// A Topic is what assignment needs to know of one.
type Topic struct {
	ID         TopicID
	Name       string
	Partitions int32
}

// Topics are all the topics at one moment. They never change, so a group that is given the same
// pointer again has nothing to look up.
type Topics struct {
	all    []Topic
	byName map[string]Topic
	byID   map[TopicID]Topic
}

// NewTopics keeps the slice.
func NewTopics(all []Topic) *Topics {
	t := &Topics{all: all, byName: map[string]Topic{}, byID: map[TopicID]Topic{}}
	for _, topic := range all {
		t.byName[topic.Name] = topic
		t.byID[topic.ID] = topic
	}
	return t
}

// Equal reports whether t was made of the same topics.
func (t *Topics) Equal(all []Topic) bool { return slices.Equal(t.all, all) }

// Name returns a topic's name, which is empty if there is no such topic.
func (t *Topics) Name(id TopicID) string { return t.byID[id].Name }

// Partitions returns those of a topic's partitions that exist.
func (t *Topics) Partitions(name string, indexes []int32) (partitions []Partition) {
	topic := t.byName[name]
	for _, i := range indexes {
		if i >= 0 && i < topic.Partitions {
			partitions = append(partitions, Partition{topic.ID, i})
		}
	}
	return partitions
}

// A Pattern is a regular expression that a topic's whole name must match.
type Pattern struct {
	expression *regexp.Regexp
	bytes      int
}

// ParsePattern takes RE2's syntax, as Kafka does. The empty pattern matches no topic.
func ParsePattern(text string) (*Pattern, error) {
	if len(text) > maxPatternBytes {
		return nil, fmt.Errorf("it has %d bytes, and may have %d", len(text), maxPatternBytes)
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, err
	}
	if len(program.Inst) > maxPatternInstructions {
		return nil, fmt.Errorf("it compiles to %d instructions, and may have %d", len(program.Inst), maxPatternInstructions)
	}
	expression, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	expression.Longest()
	return &Pattern{expression, len(text) + instructionBytes*len(program.Inst)}, nil
}

// String returns the pattern's text, which is empty for nil.
func (p *Pattern) String() string {
	if p == nil {
		return ""
	}
	return p.expression.String()
}

func (p *Pattern) matches(name string) bool { return p.expression.FindString(name) == name }

// A Subscription is what a member asks for.
type Subscription struct {
	Names    []string
	Pattern  *Pattern // may be nil
	Assignor string   // may be empty
}

// with returns the subscription as a heartbeat changes it.
func (s Subscription) with(h Heartbeat) Subscription {
	if h.Names != nil {
		s.Names = h.Names
	}
	return Subscription{s.Names, cmp.Or(h.Pattern, s.Pattern), cmp.Or(h.Assignor, s.Assignor)}
}

func (s Subscription) resolve(topics *Topics) map[TopicID]bool {
	ids := map[TopicID]bool{}
	for _, name := range s.Names {
		if t, ok := topics.byName[name]; ok {
			ids[t.ID] = true
		}
	}
	if s.Pattern.String() == "" {
		return ids
	}
	for _, t := range topics.all {
		if s.Pattern.matches(t.Name) {
			ids[t.ID] = true
		}
	}
	return ids
}

func (s Subscription) bytes() (n int) {
	for _, name := range s.Names {
		n += topicBytes + len(name)
	}
	if s.Pattern != nil {
		n += s.Pattern.bytes
	}
	return n
}

func (m *Member) bytes() int {
	n := memberBytes + len(m.ID) + len(m.Client.ID) + m.Subscription.bytes() + topicBytes*len(m.topics)
	for _, text := range []*string{m.Instance, m.Rack} {
		if text != nil {
			n += len(*text)
		}
	}
	return n
}

// Growth returns about how much a heartbeat would add to Bytes, before any partition is assigned.
func (g *Group) Growth(h Heartbeat) int {
	if m := g.byID[h.Member]; m != nil && h.Epoch != Join {
		return m.with(h).bytes() - m.Subscription.bytes()
	}
	if h.Epoch != Join {
		return 0
	}
	joining := Member{ID: h.Member, Instance: h.Instance, Rack: h.Rack, Client: h.Client, Subscription: Subscription{}.with(h)}
	return joining.bytes()
}

func (g *Group) subscribe(m *Member, h Heartbeat) {
	s := m.with(h)
	if slices.Equal(s.Names, m.Names) && s.Pattern.String() == m.Pattern.String() && s.Assignor == m.Assignor {
		return
	}
	m.Subscription = s
	m.topics = s.resolve(g.topics)
	g.outdated = true
}

// setTopics follows the topics that have appeared, grown or gone. Those that nobody wants begin no epoch.
func (g *Group) setTopics(topics *Topics) {
	if topics == g.topics {
		return
	}
	before := g.subscribed()
	g.topics = topics
	for _, m := range g.members {
		m.topics = m.resolve(topics)
	}
	if !slices.Equal(before, g.subscribed()) {
		g.outdated = true
	}
}

// subscribed returns the topics that some member wants, in the order of their ids.
func (g *Group) subscribed() []Topic {
	wanted := map[TopicID]bool{}
	for _, m := range g.members {
		maps.Copy(wanted, m.topics)
	}
	var topics []Topic
	for id := range wanted {
		topics = append(topics, g.topics.byID[id])
	}
	slices.SortFunc(topics, func(a, b Topic) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	return topics
}
