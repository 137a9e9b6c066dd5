package group

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A view is a copy of one group's state.
type view struct {
	log.GroupInfo
	offsets map[partitionID]storedOffset
	owners  map[partitionID]string
}

func (g *Groups) view(name string) (v view, err error) {
	if err := ValidateName(name); err != nil {
		return v, err
	}
	g.store.RLock()
	defer g.store.RUnlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	v = view{log.GroupInfo{Name: name}, maps.Clone(g.offsets[name]), map[partitionID]string{}}
	if reservation := g.reserved[name]; reservation != nil {
		reservation.describe(&v)
		return v, nil
	}
	ms := g.memberships[name]
	if ms == nil {
		_, isHolder := g.holdings.byGroup[name]
		if len(v.offsets) == 0 && len(g.deliveries[name]) == 0 && !isHolder {
			err = errMissing(name)
		}
		return v, err
	}
	for _, m := range ms.members {
		if m.active() {
			v.Members = append(v.Members, m.opts.Name)
		}
		for _, l := range m.assignment.Leases {
			v.owners[l.id()] = m.opts.Name
		}
	}
	return v, nil
}

func errMissing(name string) error {
	return errs.New(errs.NotFound, "there is no group %s; DB.Groups lists those with offsets or members", name)
}

// Describe describes a group, with every partition of the topics that it reads.
func (g *Groups) Describe(l *topiclog.Log, name string) (log.GroupInfo, error) {
	v, err := g.view(name)
	if err != nil {
		return log.GroupInfo{}, err
	}
	reads := map[uint64]bool{}
	for at := range v.offsets {
		reads[at.topic] = true
	}
	for at := range v.owners {
		reads[at.topic] = true
	}
	topics := l.TopicsByID(maps.Keys(reads))
	// The ends are read after the offsets, so that no offset lies past its end.
	for i, partitions := range l.AllBounds(topics...) {
		t := topics[i]
		for p, bounds := range partitions {
			at := partitionID{t.ID(), p}
			info := log.GroupPartition{Topic: t.Name(), Partition: p, Member: v.owners[at], Committed: -1, End: bounds.End}
			if offset, ok := v.offsets[at]; ok {
				info.Committed = offset.next
				info.Lost = t.Trimmed(p, offset.next)
			}
			info.Lag = lag(t, p, max(info.Committed, bounds.Start), bounds.End)
			v.Partitions = append(v.Partitions, info)
		}
	}
	return v.GroupInfo, nil
}

// lag counts from the first record that is still to be read, so that it is zero
// if compaction has left none. If that cannot be read it counts from next, since a
// damaged database is when the figures are wanted most.
func lag(t *topiclog.Topic, partition int, next, end int64) int64 {
	if r, err := t.NewReader(partition, next); err == nil {
		defer r.MoveTo(end) // returns its buffer
		_, err = r.Peek(end)
		if errors.Is(err, errs.Trimmed) {
			r.FromOldest()
			_, _ = r.Peek(end)
		}
		next = r.Offset()
	}
	return max(0, end-next)
}

// DescribeAll describes every group that has offsets or is in use, by name.
func (g *Groups) DescribeAll(l *topiclog.Log) ([]log.GroupInfo, error) {
	var infos []log.GroupInfo
	for _, name := range g.Names() {
		info, err := g.Describe(l, name)
		if errors.Is(err, errs.NotFound) {
			continue // it has gone since Names
		}
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// Names returns the groups that have offsets or are in use, in order.
func (g *Groups) Names() []string {
	g.store.RLock()
	defer g.store.RUnlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	names := slices.Collect(maps.Keys(g.offsets))
	names = slices.AppendSeq(names, maps.Keys(g.deliveries))
	names = slices.AppendSeq(names, maps.Keys(g.reserved))
	names = slices.AppendSeq(names, maps.Keys(g.memberships))
	names = slices.AppendSeq(names, maps.Keys(g.holdings.byGroup))
	slices.Sort(names)
	return slices.Compact(names)
}

// Reset moves a group that is not in use, in some partitions of t or in all.
func (g *Groups) Reset(ctx context.Context, name string, t *topiclog.Topic, to log.Start, partitions []int) error {
	release, err := g.Reserve(name)
	if err != nil {
		return err
	}
	defer release()
	if g.hasLedgers(name) {
		if err := g.ledgers.CheckReset(name, t); err != nil {
			return err
		}
	}
	offsets, err := resolveEach(ctx, to, t, OrAll(partitions, t))
	if err != nil {
		return err
	}
	if err := g.CheckForward(name, offsets); err != nil {
		return err
	}
	return g.store.Commit(ctx, g.Move(name, offsets))
}

// CheckForward refuses to move the group of an application back.
func (g *Groups) CheckForward(name string, offsets []Offset) error {
	isApplication, err := g.applications.Exists(name)
	if err != nil || !isApplication {
		return err
	}
	for _, o := range offsets {
		if committed, _ := g.Committed(name, o.Topic, o.Partition); o.Next < committed {
			return errs.New(errs.Invalid, "application %s has processed %s/%d up to offset %d, and from %d it would process records twice; "+
				"move it only forward, or start it over with streams.Reset", name, o.Topic.Name(), o.Partition, committed, o.Next)
		}
	}
	return nil
}

// Remove commits Delete for a group that exists and is not in use.
func (g *Groups) Remove(ctx context.Context, name string) error {
	if _, err := g.view(name); err != nil {
		return err
	}
	release, err := g.Reserve(name)
	if err != nil {
		return err
	}
	defer release()
	isApplication, err := g.applications.Exists(name)
	if err != nil {
		return err
	}
	if isApplication {
		return errs.New(errs.Invalid, "group %s has the offsets of an application, whose stores would count all input again; "+
			"remove both with streams.Reset", name)
	}
	return g.store.Commit(ctx, g.Delete(name))
}
