package crashtest

import (
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/streambed/streambed"
)

// A fact is something that a life reports. Most are about a level: a named number
// that only rises, such as a partition's end or a group's offset.
type fact struct {
	Kind  kind
	Name  string
	Level int64
	// Digest is that of the record that brought a partition's end to Level, and
	// Expires the clock's level from which retention may remove it, or zero.
	Digest  string
	Expires int64
	// Seq is that of the record, if a reader reports it.
	Seq streambed.Seq
	// Follows is how many facts had been reported when the call began. Commits have
	// one order, so if this one is on disk then so are those.
	Follows int
}

type kind int

const (
	reached   kind = iota // a level was acknowledged or seen
	allowed               // a level may rise this far from now on
	synced                // Sync or Close returned nil
	backedUp              // Backup returned nil
	entered               // a phase begins
	delivered             // the group Name was given a profile whose key is Digest, in partition Level
)

// The phases of a life.
const (
	opening   = "Open"
	working   = "work"
	backingUp = "Backup"
	closing   = "Close"
	closed    = "the end"
)

// The names of the levels.
const (
	clockLevel    = "the clock"
	oldestScratch = "the oldest scratch topic"
	nextScratch   = "the next scratch topic"
)

func endOf(topic string, partition int) string {
	return fmt.Sprintf("the end of %s/%d", topic, partition)
}
func oldestOf(topic string) string { return "the oldest offset of " + topic }
func countOf(key string) string    { return "the count of " + key }

func offsetOf(group string, partition int) string {
	return fmt.Sprintf("the offset of group %s in partition %d", group, partition)
}

func digest(m message) string {
	if m.Tombstone {
		return m.Key + " deleted"
	}
	return fmt.Sprintf("%s=%.24q#%08x", m.Key, m.Value, crc32.ChecksumIEEE([]byte(m.Value)))
}

// stored is the fact that a record is at a position.
func stored(topic string, at streambed.Position, m message) fact {
	f := fact{Kind: reached, Name: endOf(topic, at.Partition), Level: at.Offset + 1, Digest: digest(m)}
	if topic == expiring.Name {
		f.Expires = m.Time.Add(expiring.Config.RetainFor).Unix()
	}
	return f
}

// seen is the fact that a reader was given a record.
func seen(r record) fact {
	f := stored(r.Topic, r.Position, r.Message)
	f.Seq = r.Seq
	return f
}

// A reporter puts the facts of a life's goroutines in one order.
type reporter struct {
	mu    sync.Mutex
	facts []fact
	// hear is told of each fact before the goroutine that reports it goes on.
	hear func(fact)
}

func (w *reporter) report(f fact) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.facts = append(w.facts, f)
	w.hear(f)
}

// count returns how many facts have been reported.
func (w *reporter) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.facts)
}

func (w *reporter) reach(name string, level int64) {
	w.report(fact{Kind: reached, Name: name, Level: level})
}
func (w *reporter) allow(name string, level int64) {
	w.report(fact{Kind: allowed, Name: name, Level: level})
}
func (w *reporter) enter(phase string) { w.report(fact{Kind: entered, Name: phase}) }

func (w *reporter) acknowledge(follows int, topic string, at streambed.Position, m message) {
	f := stored(topic, at, m)
	f.Follows = follows
	w.report(f)
}
