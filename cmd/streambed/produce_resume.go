package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/cmd/streambed/internal/load"
)

// loadFile loads what the topic lacks of a file, and returns how many records it had.
//
// When a program has the database open, other commands may load into the topic at the same time.
// If one of them changes the history first, this one reads it again.
func (l *loader) loadFile(ctx context.Context, target *loadTarget) (resumed int64, err error) {
	const maxAttempts = 10
	for attempt := 1; ; attempt++ {
		resumed, err = l.tryFile(ctx, target)
		if !errors.Is(err, streambed.ErrConflict) || l.loaded > 0 || attempt == maxAttempts {
			return resumed, err
		}
		target.writer = nil
		l.taken.Store(0)
		l.keyless = 0
		if err := l.in.start(ctx); err != nil {
			return 0, err
		}
	}
}

func (l *loader) tryFile(ctx context.Context, target *loadTarget) (resumed int64, err error) {
	history, err := readHistory(ctx, target, l.in)
	if err != nil {
		return 0, err
	}
	current, err := l.resume(ctx, history)
	if err != nil {
		return 0, err
	}
	resumed = l.in.tally.count
	if resumed > 0 && !l.in.atEnd() {
		l.say("Carrying on after the %s of %s that %s already has.", counted(resumed, "record"), l.in.name, l.topic)
	}
	if fresh := history.fresh; !l.in.atEnd() && (current.Head != fresh.Head || current.Options != fresh.Options) {
		current.Head = fresh.Head
		current.Options = fresh.Options
		if err := history.save(ctx, current); err != nil {
			return 0, err
		}
	}
	target.writer = target.newWriter(ctx, current.producer, current.sent)
	defer l.progress(l.status)()
	return resumed, l.finish(target, l.sendRest(ctx, target, history, current))
}

// sendRest sends the file's records from the present one on, each with the mark that counts it.
func (l *loader) sendRest(ctx context.Context, target *loadTarget, history *loadHistory, current *fileLoad) error {
	var copied []byte
	for l.in.err == nil {
		r := l.in.record
		if r.Unterminated {
			current.BeforeUnterminated = new(l.in.tally.mark())
			current.Unterminated = sumOf(r.Text)
			if err := history.save(ctx, current); err != nil {
				return err
			}
		}
		// The mark says whether the record is the last, so it is kept while the next is read.
		copied = append(copied[:0], r.Value...)
		copied = append(copied, r.Key...)
		r.Value = copied[:len(r.Value)]
		if r.Key != nil {
			r.Key = copied[len(r.Value):]
		}
		l.in.pass()
		if err := l.send(ctx, target, r, l.in.mark()); err != nil {
			return err
		}
	}
	return nil
}

// resume moves the input to the first record to load, and returns the load that it belongs to.
func (l *loader) resume(ctx context.Context, h *loadHistory) (*fileLoad, error) {
	defer l.progress(func() string { return "Checking what was loaded before: " + l.in.share() })()
	var changed error // how the file differs from what was loaded from its path
	if own := h.own; own != nil && !(l.again && own.mark.ended()) {
		changed = l.compareWith(own)
		switch {
		case changed == nil && l.resumeAfter != nil && *l.resumeAfter > own.mark.count():
			return l.begin(ctx, h, *l.resumeAfter, own)
		case changed == nil && !l.again:
			return own, nil
		case changed == nil && !l.in.atEnd(): // the command that was interrupted had --again too
			l.say("The last load of %s was not finished, so this run finishes it.", l.in.name)
			return own, nil
		}
		if err := l.in.start(ctx); err != nil {
			return nil, err
		}
	}
	found, err := l.findMoved(ctx, h)
	if err != nil {
		return nil, err
	}
	moved := found.moved
	cut, isCut := errors.AsType[*cutShort](errors.Join(changed, found.changed))
	isCut = isCut && (moved == nil || moved.mark.count() < cut.past.mark.count())
	switch {
	case isCut && l.resumeAfter != nil && *l.resumeAfter >= cut.past.mark.count()-1:
		return l.begin(ctx, h, *l.resumeAfter, cut.past)
	case isCut && l.resumeAfter == nil && !l.again:
		return nil, cut
	case l.resumeAfter != nil && moved != nil && *l.resumeAfter >= moved.mark.count():
		return l.begin(ctx, h, *l.resumeAfter, moved)
	case l.resumeAfter != nil:
		return l.begin(ctx, h, *l.resumeAfter)
	case moved != nil && h.own == nil && l.mayClaim(h, moved, found.isWhole):
		h.fresh.Claims = moved.producer // the old load is kept, in case it is of another file after all
		return l.begin(ctx, h, moved.mark.count())
	case moved != nil && h.own == nil && l.isInput(moved) && !l.again:
		return l.begin(ctx, h, moved.mark.count(), moved)
	case l.again:
		return l.begin(ctx, h, 0)
	case moved != nil:
		return nil, l.mayHaveMoved(moved)
	case changed != nil:
		return nil, changed
	case found.changed != nil:
		return nil, found.changed
	}
	// A load of format 1 may have been from this very path. Once the user has said that
	// files of this name differ, their paths decide.
	for _, past := range slices.Backward(h.others) {
		if past.Path == nil && !h.nameHasPath {
			return nil, l.differsFrom(past)
		}
	}
	return l.begin(ctx, h, 0)
}

// begin passes over the records that the topic has, and stores a new load of the rest.
func (l *loader) begin(ctx context.Context, h *loadHistory, after int64, replaced ...*fileLoad) (*fileLoad, error) {
	if err := l.in.skipLoaded(after); err != nil {
		return nil, err
	}
	h.fresh.Start = l.in.mark()
	return h.fresh, h.save(ctx, h.fresh, replaced...)
}

// compareWith reads the records that a load took. If they are not the same, it says how they differ.
func (l *loader) compareWith(past *fileLoad) error {
	in := l.in
	count := past.mark.count()
	last := in.passLast(count)
	switch {
	case in.tally.matches(past.mark):
		return nil
	case in.tally.count < count && !in.atEnd():
		return in.err
	case last.completes(past):
		return &cutShort{past: past, topic: l.topic, line: last.line}
	}
	return l.differsFrom(past)
}

// completes reports whether a load ended with the first part of this record.
func (r lastRecord) completes(past *fileLoad) bool {
	return past.BeforeUnterminated != nil && *past.BeforeUnterminated == r.before && r.before.count() == past.mark.count()-1 &&
		past.Unterminated.begins(r.text) && past.Unterminated != sumOf(r.text)
}

// A cutShort is the error for a file whose writer was in mid-line at a past load.
type cutShort struct {
	past  *fileLoad
	topic string
	line  int
}

func (e *cutShort) Error() string {
	count := e.past.mark.count()
	return fmt.Sprintf("line %d: record %d was cut short: %s ended in the middle of it at the last load, and %s has it as it was then\n"+
		"To load the whole record and those after it, add --resume-after %d. The short one stays in the topic",
		e.line, count, e.past.Path, e.topic, count-1)
}

// A finding is the result of comparing the input with the loads whose files may have moved.
type finding struct {
	// moved is the longest that the input begins with, and isWhole says that it has nothing more.
	moved   *fileLoad
	isWhole bool
	// changed says how it differs from one that was of the same bytes, but gave other records.
	changed error
}

// findMoved compares the input with other loads than its own, and leaves it at its start.
func (l *loader) findMoved(ctx context.Context, h *loadHistory) (found finding, err error) {
	others := slices.DeleteFunc(slices.Clone(h.others), func(past *fileLoad) bool { return l.again && past.mark.ended() })
	if len(others) == 0 {
		return found, nil
	}
	slices.SortStableFunc(others, func(a, b *fileLoad) int { return cmp.Compare(a.mark.count(), b.mark.count()) })
	var longest *fileLoad
	var last lastRecord
	for _, past := range others {
		if l.in.tally.count < past.mark.count() {
			last = l.in.passLast(past.mark.count())
		}
		if l.in.tally.count < past.mark.count() && !l.in.atEnd() && !l.again {
			return found, l.in.err // once that is put right, the file may well match
		}
		if !l.in.tally.matches(past.mark) {
			switch {
			case last.completes(past) && l.hasLeft(past):
				found.changed = &cutShort{past: past, topic: l.topic, line: last.line}
			case past.Options != h.fresh.Options && past.Head.begins(h.head) && l.hasLeft(past):
				found.changed = l.differsFrom(past)
			}
			continue
		}
		longest = past
		if l.elsewhere(past) == "" {
			found.moved = past
			found.isWhole = l.in.atEnd()
		}
	}
	// Another file may have taken the name, as when logs are rotated. Only one is read
	// to find out, so that a series of ever longer files is not read again at each load.
	if longest != nil && longest != found.moved {
		if !l.stillHas(ctx, longest) {
			found.moved = longest
		} else if found.moved == nil && !l.again {
			l.say("Note: %s begins with the %s that came from %s. That file is still there, so this is another.",
				l.in.name, counted(longest.mark.count(), "record"), longest.Path)
		}
	}
	return found, l.in.start(ctx)
}

// elsewhere returns the path of a load's file, if a file other than the input is there.
func (l *loader) elsewhere(past *fileLoad) string {
	if past.Path == nil {
		return ""
	}
	plain := withoutGz(string(past.Path))
	for _, path := range []string{plain, plain + ".gz"} {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !os.SameFile(info, l.in.info) {
			return path
		}
	}
	return ""
}

// hasLeft reports whether a load is from another path, where no other file has its first bytes.
func (l *loader) hasLeft(past *fileLoad) bool {
	if withoutGz(string(past.Path)) == withoutGz(l.in.path) {
		return false
	}
	file, err := os.Open(l.elsewhere(past))
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }() // it was only read
	return !past.Head.begins(load.FirstBytes(file))
}

// stillHas reports whether the file at a load's path begins with the load's records.
func (l *loader) stillHas(ctx context.Context, past *fileLoad) bool {
	other, err := l.openInput(l.elsewhere(past), l.opts)
	if err != nil {
		return false
	}
	defer other.close()
	other.opts.Note = nil
	if other.start(ctx) == nil {
		other.passTo(past.mark.count())
	}
	return other.tally.matches(past.mark)
}

// mayClaim reports whether a load of format 1 that the input begins with is taken for its
// own without asking. A load that stopped is expected to be run again, and for a file
// with nothing new the closing message offers --again. A finished load of a shorter file
// is as likely to be of another.
func (l *loader) mayClaim(h *loadHistory, past *fileLoad, isWhole bool) bool {
	switch {
	case past.Path != nil || h.claimed[past.producer]:
		return false
	case l.again:
		return !past.mark.ended() && !isWhole
	}
	return !past.mark.ended() || isWhole
}

// isInput reports whether a load's path leads to the input, as a hard link or other capitals may.
func (l *loader) isInput(past *fileLoad) bool {
	info, err := os.Stat(string(past.Path))
	return err == nil && os.SameFile(info, l.in.info)
}

// origin names the file of a load.
func (l *loader) origin(past *fileLoad) string {
	if past.Path == nil {
		return "a file named " + withoutGz(filepath.Base(l.in.name))
	}
	return string(past.Path)
}

func (l *loader) mayHaveMoved(past *fileLoad) error {
	doubt := "which is no longer there"
	if past.Path == nil {
		doubt = "whose directory was not recorded"
	}
	return fmt.Errorf("it begins with the %s that %s has from %s, %s\n"+
		"If this is that file, add --resume-after %d. If it is another, add --again",
		counted(past.mark.count(), "record"), l.topic, l.origin(past), doubt, past.mark.count())
}

func (l *loader) differsFrom(past *fileLoad) error {
	count := past.mark.count()
	ways := fmt.Sprintf("To carry on regardless, add --resume-after %d", count)
	if past.Path == nil && past.mark.ended() { // format 1 did not note a line without an ending
		ways += fmt.Sprintf(", or %d if the last of them was cut short", count-1)
	}
	return fmt.Errorf("%s has %s from %s, and this one does not begin with the same\n"+
		"To carry on, put back that part of the file, and use the same options\n%s\nTo load all of this one as well, add --again",
		l.topic, counted(count, "record"), l.origin(past), ways)
}
