package work

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// ledgers implements group.Ledgers.
type ledgers struct{ *Workers }

// Move forgets which records are done in the offsets' partitions, and calls off a redrive. In a partition
// of the group's dead letters, the offset says where those that are dead begin.
func (ls ledgers) Move(name string, offsets []group.Offset) (func(*store.Writer), []group.Offset) {
	isLetters := func(o group.Offset) bool { return o.Topic.Name() == LettersName(name) }
	callOff := ls.callOffRedrive(name)
	write := func(w *store.Writer) {
		callOff(w)
		for _, o := range offsets {
			l := newLedger(ls.store, name, o.Topic, o.Partition)
			w.DeletePrefix(l.prefix)
			if isLetters(o) && o.Topic.Err() == nil {
				l.setOffset(w, partPosition, o.Next)
			}
		}
	}
	return write, slices.DeleteFunc(slices.Clone(offsets), isLetters)
}

func (ls ledgers) CheckReset(name string, t *topiclog.Topic) error {
	if topic, _ := ls.groups.WorkTopic(name); t.Name() != topic && t.Name() != LettersName(name) {
		return errs.New(errs.Invalid, "work group %s has no place in topic %s; reset it in %s, which it works on", name, t.Name(), topic)
	}
	return nil
}

// Delete removes all that a group has in its topic, and calls off a redrive. The ledgers of its dead
// letters stay as long as those do, so that a later group of its name knows which have been handled.
func (ls ledgers) Delete(name string) (func(*store.Writer), error) {
	topic, _ := ls.groups.WorkTopic(name)
	var used [][]byte // a range's deletion slows reads down, so empty ones are left out
	for _, l := range ls.in(topic, name) {
		prefixes := [][]byte{l.prefix}
		if l.index == 0 {
			prefixes = append(prefixes, spillPrefix(l.topic.ID(), name))
		}
		for _, prefix := range prefixes {
			err := store.ScanPrefix(ls.store, prefix, func(_, _ []byte) error {
				used = append(used, prefix)
				return store.Stop
			})
			if err != nil {
				return nil, err
			}
		}
	}
	callOff := ls.callOffRedrive(name)
	return func(w *store.Writer) {
		callOff(w)
		for _, prefix := range used {
			w.DeletePrefix(prefix)
		}
	}, nil
}

// callOffRedrive returns the writes after which the letters that a group has yet to handle are dead again.
func (ls ledgers) callOffRedrive(name string) func(*store.Writer) {
	letters := ls.in(LettersName(name), name)
	return func(w *store.Writer) {
		for _, l := range letters {
			w.Delete(l.key(partRedriven))
		}
	}
}

// in returns a group's ledgers in the named topic, if that exists.
func (ls ledgers) in(topic, name string) (all []ledger) {
	if t, err := ls.log.Topic(topic); err == nil {
		for i := range t.Partitions() {
			all = append(all, newLedger(ls.store, name, t, i))
		}
	}
	return all
}

// Redriven has all of a partition held if its ledger cannot be read.
func (ls ledgers) Redriven(t *topiclog.Topic, partition int) (name string, from int64) {
	name, isLetters := strings.CutSuffix(t.Name(), LettersName(""))
	if !isLetters {
		return "", math.MaxInt64
	}
	if _, isWork := ls.groups.WorkTopic(name); !isWork {
		return "", math.MaxInt64
	}
	l := newLedger(ls.store, name, t, partition)
	bounds, boundsErr := t.Bounds(partition)
	end, endErr := l.offset(partRedriven)
	position, positionErr := l.offset(partPosition)
	oldest := max(position, bounds.Start)
	scanErr := l.scan(bounds.Start, position, func(e entry) error {
		oldest = e.offset
		return errEnough
	})
	switch {
	case errors.Join(boundsErr, endErr, positionErr, scanErr) != nil:
		return name, 0
	case oldest >= end:
		return name, math.MaxInt64
	}
	return name, oldest
}
