// Package watermark works out how far the input of an application is complete, from the times of
// its partitions. It knows nothing of steps, goroutines or the disk.
//
// There are two kinds of time here, both in milliseconds. Event time is that of records and
// watermarks. Uptime measures idleness: it runs with the wall clock while the database is open.
package watermark

import (
	"cmp"
	"math"
	"slices"
)

const (
	// Beginning is before every time. Durations can be added to it and taken from it without overflow.
	Beginning = math.MinInt64 / 2
	// Never is after every time.
	Never = math.MaxInt64
	// Forever is a duration that is longer than any between two times.
	Forever = 1 << 56
)

// Settings are those of an application, in milliseconds of uptime. Each may be Forever.
type Settings struct {
	// IdleAfter is how long a partition holds the watermark back after its last arrival.
	IdleAfter int64
	// RunOnAfter is how long a group waits without input before its floor runs on with the clock.
	RunOnAfter int64
}

// A Group is the partitions of the streams that meet. Its floor carries the idle ones along.
type Group struct {
	settings   Settings
	topics     []*Topic
	partitions []*Partition

	// Floor is a time that the group's watermarks have reached, whatever its idle partitions say.
	Floor int64
	// Woke is the uptime at which a record last ended a silence of the whole group.
	Woke int64

	built   int // how many partitions there were at the last Rebuild
	uptime  int64
	heard   int64 // the uptime of the latest arrival
	largest int64 // of the partitions' times
	// limits has, by partition, what the floor must not pass: its time if it is active, and
	// otherwise the time that it will have after its next stored record.
	limits minTree
	// active has, by partition, the uptime from which it waits, or Never if it is idle.
	active minTree
	// unsure has the idle partitions whose limits are yet to be looked up.
	unsure []*Partition
}

// A Topic is the partitions that one source reads.
type Topic struct {
	Name       string
	Partitions []*Partition
	// Watermark never falls.
	Watermark int64

	group *Group
	times minTree // by partition
	head  func(partition int) Head
	// stamps has that of each partition's Head, but for those in unsure. It is nil until Unread is called.
	stamps minTree
	unsure []*Partition
	// quiet says that the topic's partitions do not wake with their group. It holds for a topic
	// whose records have all been handed on by the application itself.
	quiet bool
}

// A Head describes a partition's next stored record, which may be the one in hand. Both times are Never if there is none.
type Head struct {
	// Time is what Partition.Read will be told, and Stamp the record's own time.
	Time, Stamp int64
}

// A Partition is one of a Topic.
type Partition struct {
	Topic *Topic
	Index int
	// Time is the largest that has been read, and Heard the uptime at which the latest record arrived.
	Time, Heard int64

	inGroup int
	// These say that it is in its group's unsure, and in its topic's.
	unsureLimit, unsureStamp bool
}

// NewGroup returns a group without topics.
func NewGroup(settings Settings) *Group {
	return &Group{
		settings: settings, Floor: Beginning, Woke: Beginning, heard: Beginning, largest: Beginning,
		limits: newMinTree(0), active: newMinTree(0),
	}
}

// NewTopic adds a topic. It has one empty partition until it is given more.
func (g *Group) NewTopic(name string, handedOn bool, head func(partition int) Head) *Topic {
	t := &Topic{Name: name, Watermark: Beginning, group: g, head: head, quiet: handedOn}
	g.topics = append(g.topics, t)
	t.Grow(1)
	return t
}

// Group returns the topic's.
func (t *Topic) Group() *Group { return t.group }

// Grow gives the topic at least so many partitions. Group.Rebuild must follow.
func (t *Topic) Grow(partitions int) {
	for index := len(t.Partitions); index < partitions; index++ {
		p := &Partition{Topic: t, Index: index, Time: Beginning, Heard: Beginning, inGroup: len(t.group.partitions)}
		t.Partitions = append(t.Partitions, p)
		t.group.partitions = append(t.group.partitions, p)
		t.stamps = nil
	}
}

// Rebuild must follow any change to the exported fields of the group or its partitions.
func (g *Group) Rebuild(uptime int64) {
	g.limits = newMinTree(len(g.partitions))
	g.active = newMinTree(len(g.partitions))
	g.built, g.largest = len(g.partitions), Beginning
	for _, t := range g.topics {
		t.times = newMinTree(len(t.Partitions))
		t.stamps = nil
		t.quiet = t.quiet && !slices.ContainsFunc(t.Partitions, func(p *Partition) bool { return p.Heard != Beginning })
	}
	for _, p := range g.partitions {
		p.Topic.times.set(p.Index, p.Time)
		g.largest = max(g.largest, p.Time)
		g.heard = max(g.heard, p.Heard)
		since := p.Heard
		if !p.Topic.quiet {
			since = max(since, g.Woke)
		}
		if uptime-since < g.settings.IdleAfter {
			g.activate(p, since)
		} else {
			g.doubt(p)
		}
	}
	g.uptime = uptime
}

func (g *Group) activate(p *Partition, since int64) {
	g.active.set(p.inGroup, since)
	g.limits.set(p.inGroup, p.Time)
}

func (g *Group) isIdle(p *Partition) bool { return g.active.get(p.inGroup) == Never }

// Changed says that the partition's next stored record is another than it was.
func (p *Partition) Changed() {
	if t := p.Topic; t.stamps != nil && !p.unsureStamp {
		p.unsureStamp = true
		t.unsure = append(t.unsure, p)
	}
	p.Topic.group.doubt(p)
}

// doubt has the limit of a partition looked up again, if it is idle.
func (g *Group) doubt(p *Partition) {
	if p.inGroup >= g.built || !g.isIdle(p) {
		return
	}
	g.limits.set(p.inGroup, Never)
	if !p.unsureLimit {
		p.unsureLimit = true
		g.unsure = append(g.unsure, p)
	}
}

// Read takes in a record's time, which is capped at its arrival. A time of Beginning moves nothing,
// and does not keep the partition active. Read reports whether the partition has come back behind the floor,
// even then: in a replay such a record would have held the floor back.
func (p *Partition) Read(time int64) (overtaken bool) {
	g := p.Topic.group
	if time == Beginning {
		return p.IsOvertaken()
	}
	moved := time > p.Time
	if moved {
		p.Time = time
		p.Topic.times.set(p.Index, time)
		g.largest = max(g.largest, time)
	}
	if moved || p.Heard != g.uptime || g.isIdle(p) {
		g.hear(p)
	}
	return p.IsOvertaken()
}

// IsOvertaken reports whether the partition is behind the floor. It allows for a floor that has fallen,
// because a new topology has joined two groups.
func (p *Partition) IsOvertaken() bool { return p.Time < max(p.Topic.group.Floor, p.Topic.Watermark) }

func (g *Group) hear(p *Partition) {
	p.Heard, g.heard = g.uptime, g.uptime
	p.Topic.quiet = false
	if g.settings.IdleAfter == 0 {
		return
	}
	if g.active.least() == Never {
		g.wake()
	}
	g.activate(p, g.uptime)
}

// wake has all the partitions wait afresh.
func (g *Group) wake() {
	g.Woke = g.uptime
	for _, p := range g.partitions {
		if !p.Topic.quiet {
			g.activate(p, g.uptime)
		}
	}
}

// NextChange returns the next uptime at which a partition falls idle, or the floor begins to run on.
func (g *Group) NextChange() int64 {
	next := int64(Never)
	if since := g.active.least(); since != Never {
		next = since + g.settings.IdleAfter
	}
	if g.heard != Beginning && !g.runsOn() {
		next = min(next, g.heard+g.settings.RunOnAfter)
	}
	return next
}

func (g *Group) runsOn() bool {
	return g.heard != Beginning && g.uptime-g.heard >= g.settings.RunOnAfter
}

// SetUptime moves the clock that idleness goes by.
func (g *Group) SetUptime(uptime int64) {
	g.uptime = uptime
	for g.active.least() != Never && (uptime-g.active.least() >= g.settings.IdleAfter || g.runsOn()) {
		g.deactivateLongestWaiting()
	}
}

// EndWait makes every partition idle.
func (g *Group) EndWait() {
	for g.active.least() != Never {
		g.deactivateLongestWaiting()
	}
}

func (g *Group) deactivateLongestWaiting() {
	p := g.partitions[g.active.indexOfLeast()]
	g.active.set(p.inGroup, Never)
	g.doubt(p)
}

// Raise brings the floor and the watermarks up to date, and reports whether a watermark has moved.
func (g *Group) Raise() (moved bool) {
	limit := g.largest
	if g.runsOn() {
		limit += g.uptime - g.heard
	}
	if min(limit, g.limits.least()) > g.Floor {
		g.lookUpLimits()
		g.Floor = max(g.Floor, min(limit, g.limits.least()))
	}
	for _, t := range g.topics {
		if watermark := max(g.Floor, t.times.least()); watermark > t.Watermark {
			t.Watermark = watermark
			moved = true
		}
	}
	return moved
}

// lookUpLimits may read from the disk, so it waits until the floor could rise.
func (g *Group) lookUpLimits() {
	for _, p := range g.unsure {
		p.unsureLimit = false
		if g.isIdle(p) {
			g.limits.set(p.inGroup, max(p.Time, p.Topic.head(p.Index).Time))
		}
	}
	g.unsure = g.unsure[:0]
}

// Unread returns the least time among the next stored records of the topic's partitions, or Never.
func (t *Topic) Unread() int64 {
	if t.stamps == nil {
		t.stamps = newMinTree(len(t.Partitions))
		t.unsure = append(t.unsure, t.Partitions...)
	}
	for _, p := range t.unsure {
		p.unsureStamp = false
		t.stamps.set(p.Index, t.head(p.Index).Stamp)
	}
	t.unsure = t.unsure[:0]
	return t.stamps.least()
}

// HeldBy returns the partition that keeps the topic's watermark from rising.
func (t *Topic) HeldBy() *Partition {
	g := t.group
	switch {
	case t.times.least() >= g.Floor:
		return t.Partitions[t.times.indexOfLeast()]
	case g.limits.least() <= g.largest:
		return g.partitions[g.limits.indexOfLeast()]
	}
	return slices.MaxFunc(g.partitions, func(a, b *Partition) int { return cmp.Compare(a.Time, b.Time) })
}

// Highest returns the largest time in the group.
func (g *Group) Highest() int64 { return max(g.largest, g.Floor) }

// Rewind takes every time that is later back to the given one. It is for a system clock that was wrong.
func (g *Group) Rewind(time int64) {
	g.Floor = min(g.Floor, time)
	for _, t := range g.topics {
		t.Watermark = min(t.Watermark, time)
	}
	for _, p := range g.partitions {
		p.Time = min(p.Time, time)
		if p.Heard != Beginning {
			p.Heard = g.uptime
		}
	}
	g.Rebuild(g.uptime)
}
