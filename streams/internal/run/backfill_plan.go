package run

import (
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
)

// A replayPlan divides a topology between a replay and the live section.
type replayPlan struct {
	// stores are those that the replay builds, and copies the other stores that affect them.
	stores, copies nodeSet
	// history has the steps that it needs for that. below has the stores, and all that they affect.
	history, below nodeSet
	// outputs are those below the stores. The replay writes them for the input that came after the change of topology.
	outputs nodeSet
	// live has the steps that run meanwhile.
	live nodeSet
	// alone says that the stores feed something which would suffer from coming late. No new input is then taken until they have caught up.
	alone bool
	// heldUp has the other stores and the outputs that then wait below them.
	heldUp nodeSet
	// unread has the replay's topics that the application had not read from when it began.
	unread []string
	// reserved has the others of that kind, whose every record the steps that are held up must get.
	reserved []string
	// asStored has the topics that the application writes, and that a replay reads without handing anything on: their
	// oldest records are from before it did so, and nothing says which input they came from.
	asStored []string
	// steps names those that affect the stores.
	steps []string
}

// isMadeFromRows reports whether a store can be built from the rows of tables.
func (n *Node) isMadeFromRows() bool {
	return len(n.Inputs) > 0 && !slices.ContainsFunc(n.Inputs, func(in *Node) bool { return !in.Rows })
}

func (n *Node) isIndex() bool { return n.Store != nil && n.Store.Kind == layout.KindIndex }

func hasStore(n *Node) bool { return n.Store != nil }

func isSource(n *Node) bool { return n.Source != nil }

func isOutput(n *Node) bool { return n.Output }

// planReplay returns nil if none of the stores that are behind needs one.
func (a *App) planReplay(behind nodeSet) *replayPlan {
	p := &replayPlan{stores: behind.where(func(n *Node) bool { return !n.isMadeFromRows() })}
	if len(p.stores) == 0 {
		return nil
	}
	l, all := linksOf(a.nodes), setOf(a.nodes...)
	for n := range l.above(p.stores).where(isSource) {
		if a.mayHaveUnlistedCopies(n.Source.Topic) {
			p.asStored = append(p.asStored, n.Source.Topic)
		}
	}
	p.history = l.withoutHandOn(p.asStored).above(p.stores)
	for _, n := range p.history.sorted() {
		p.steps = append(p.steps, n.Label)
	}
	p.stores = p.history.where(func(n *Node) bool { return behind[n] || a.isNewBuffer(n) })
	p.copies = p.history.where(hasStore).without(p.stores)
	p.below = l.below(p.stores)
	p.outputs = p.below.where(isOutput)
	p.heldUp = p.below.without(behind).without(p.stores).where(func(n *Node) bool { return n.Store != nil && !n.isIndex() })
	p.unread = a.unreadTopics(p)
	// New input must not meet a copy that lacks rows.
	hasThinCopies := len(p.copies) > 0 && p.history.has(func(n *Node) bool { return n.Source != nil && a.lostHistory(p, n.Source, nil) != "" })
	wasAlone := a.catalog.Replay.Alone && slices.Equal(a.catalog.Replay.Stores, storeNames(p.stores))
	p.alone = wasAlone || len(p.heldUp) > 0 || len(p.asStored) > 0 || a.opts.SkipTrimmed && hasThinCopies || !a.canComeLate(p, l)
	if p.alone {
		p.heldUp, p.outputs = p.heldUp.with(p.outputs), nodeSet{}
	}
	p.history = a.withBystanders(p.history, l.withoutHandOn(p.asStored))

	feedsReplay := l.above(p.below)
	p.live = l.above(all.without(p.below).where(func(n *Node) bool {
		return n.Store != nil || !feedsReplay[n] || n.Source != nil && !slices.Contains(p.unread, n.Source.Topic)
	}))
	feedsHeldUp := l.above(p.heldUp)
	for _, topic := range p.unread {
		if p.alone && (p.readsLive(topic) || feedsHeldUp.reads(topic)) {
			p.reserved = append(p.reserved, topic)
		}
	}
	p.unread = slices.DeleteFunc(p.unread, func(topic string) bool { return slices.Contains(p.reserved, topic) })
	return p
}

// withBystanders adds the steps without a store that change what others do, though they feed none of them. A window that
// gives a final result finds more records late, and a record that is set aside in one branch is undone in all.
func (a *App) withBystanders(history nodeSet, l links) nodeSet {
	history = history.with(nil)
	for _, n := range a.nodes {
		isFed := len(n.Inputs) > 0 && !slices.ContainsFunc(n.Inputs, func(in *Node) bool { return !history[in] })
		if n.Label == "final" && history[n.keeper()] || a.opts.Continue && isFed && n.Store == nil && !n.Output {
			history[n] = true
		}
	}
	return l.above(history)
}

// isNewBuffer reports whether a node's store only holds records back, and has yet to hold any.
func (a *App) isNewBuffer(n *Node) bool {
	if n.Store == nil || !n.Store.onlyDelays() {
		return false
	}
	have, exists := a.catalog.Stores[n.Store.Name]
	return !exists || have.Detached && n.Store.waits()
}

// namelessOutputs are the labels of those that do not write one topic.
var namelessOutputs = []string{"for each", "do", "peek", "to chosen topics"}

// canComeLate reports whether a replay can write the outputs below its stores by itself: they are new, nothing
// else writes or reads their topics, and they need no more history than the stores do.
func (a *App) canComeLate(p *replayPlan, l links) bool {
	needs := l.above(p.outputs).without(p.history)
	if needs.has(hasStore) || needs.has(isSource) || p.below.has(isSource) {
		return false
	}
	others := setOf(a.nodes...).without(p.below)
	hasGone := func(step layout.Step) bool { // and may have become one of the replay's outputs
		isOutput := step.Sink != "" || slices.Contains(namelessOutputs, step.Name)
		return isOutput && len(others.where((&Node{Label: step.Name}).isAlike)) < a.ranBefore(step.Name)
	}
	if len(p.outputs) > 0 && slices.ContainsFunc(a.catalog.Steps, hasGone) {
		return false
	}
	return !p.outputs.has(func(output *Node) bool {
		// Effects have no names, so any of them may be one that ran before.
		return a.ranBefore(output.Label) > 0 || len(output.Sinks) > 0 && others.has(output.isAlike)
	})
}

func (n *Node) isAlike(other *Node) bool { return n.Label == other.Label }

// hasOldOutput reports whether one of some nodes is an output that ran at the last start. Outputs have
// no names, so that is so if too few like it are left among the others.
func (a *App) hasOldOutput(nodes nodeSet) bool {
	others := setOf(a.nodes...).without(nodes)
	return nodes.has(func(n *Node) bool { return n.Output && len(others.where(n.isAlike)) < a.ranBefore(n.Label) })
}

// ranBefore returns how many outputs with a label the live section had at the last start.
func (a *App) ranBefore(label string) (outputs int) {
	if len(a.catalog.Steps) == 0 {
		return len(a.nodes) // they are not known
	}
	for _, step := range a.catalog.Steps {
		if step.Name == label {
			outputs++
		}
	}
	for _, late := range a.catalog.Replay.Outputs {
		if late == label {
			outputs--
		}
	}
	return outputs
}

func (a *App) unreadTopics(p *replayPlan) (topics []string) {
	for _, topic := range p.topics() {
		if a.isNewTopic(topic) || slices.Contains(a.catalog.Replay.Unread, topic) {
			topics = append(topics, topic)
		}
	}
	return topics
}

// isNewTopic reports whether the application has never read a topic or waited for it, and does not write it.
func (a *App) isNewTopic(topic string) bool {
	_, writes := loopTopics(a.name, a.nodes)[topic]
	t, err := a.db.Log().Topic(topic)
	hasOffsets := err == nil && len(a.db.Groups().Offsets(a.name, t)) > 0
	return !writes && !hasOffsets && !slices.ContainsFunc(a.catalog.Steps, func(s layout.Step) bool { return s.Source == topic })
}

// topics returns those that the replay reads, sorted.
func (p *replayPlan) topics() (topics []string) {
	for n := range p.history.where(isSource) {
		topics = append(topics, n.Source.Topic)
	}
	return slices.Compact(slices.Sorted(slices.Values(topics)))
}

// readsLive reports whether the live section reads a topic too.
func (p *replayPlan) readsLive(topic string) bool { return p.live.reads(topic) }

// stored returns the plan as the catalog has it, but for its id.
func (p *replayPlan) stored() layout.Replay {
	r := layout.Replay{Stores: storeNames(p.stores), Copies: storeNames(p.copies), Steps: p.steps, Unread: p.unread, Alone: p.alone}
	for n := range p.history.where(isSource) {
		if n.Source.Role == Stream {
			r.Streams = append(r.Streams, n.Source.Topic)
		} else {
			r.Tables = append(r.Tables, n.Source.Topic)
		}
	}
	for n := range p.outputs {
		r.Outputs = append(r.Outputs, n.Label)
	}
	slices.Sort(r.Streams)
	slices.Sort(r.Tables)
	slices.Sort(r.Outputs)
	return r
}

// continues reports whether a plan is that of the replay which the catalog has.
func (a *App) continues(p *replayPlan) bool {
	if p == nil {
		return false
	}
	is, was := p.stored(), a.catalog.Replay
	return was.ID != 0 && is.Alone == was.Alone && slices.Equal(is.Stores, was.Stores) && slices.Equal(is.Copies, was.Copies) &&
		slices.Equal(is.Streams, was.Streams) && slices.Equal(is.Tables, was.Tables) && slices.Equal(is.Outputs, was.Outputs) &&
		slices.Equal(is.Steps, was.Steps)
}

// onNewTopics returns the new stores that the old records of a new topic feed, if those stores feed
// nothing but more of their kind. Such records then need not hold the live input up.
func (a *App) onNewTopics() nodeSet {
	l, all := linksOf(a.nodes), setOf(a.nodes...)
	fresh := all.where(func(n *Node) bool {
		if n.Source == nil {
			return false
		}
		_, unplaced := a.placeIn(n.Source.Topic)
		return unplaced && a.isNewTopic(n.Source.Topic)
	})
	needsAllInput := all.where(func(n *Node) bool {
		return n.Output || n.Store != nil && (!a.lacksStore(n.Store.Name) || a.canRebuild(n.Store) || n.Store.onlyDelays())
	})
	stores := l.below(fresh).where(hasStore).without(l.above(needsAllInput))
	return l.below(stores).where(hasStore)
}
