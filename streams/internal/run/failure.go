package run

import (
	"errors"
	"strconv"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams/internal/flow"
)

// An inputError is why the reader has stopped.
type inputError struct{ error }

// A lostRound is an error after which nothing more may be committed.
type lostRound struct{ error }

// stop commits what was done before an error, if that is sound, and returns the error as users get it. Where
// the application stops then does not depend on where its rounds happened to end.
func (x *executor) stop(cause error) error {
	defer x.publish()
	failure, isFailure := errors.AsType[*flow.Failure](cause)
	input, isInput := errors.AsType[inputError](cause)
	lost, isLost := errors.AsType[lostRound](cause)
	switch {
	case isLost:
		return unlessClosing(lost.error)
	case isInput:
		cause = input.error
	case isFailure && (!failure.Fatal || errors.Is(failure.Err, errClosing)):
		x.rounds.inCommit = x.rounds.inCommit || !x.graph.InHand // something was due, and still is
	case !errors.Is(cause, errClosing):
		return x.explain(cause)
	}
	cause = unlessClosing(x.explain(cause))
	if x.cut == nil {
		return cause
	}
	err := x.commitRound(x.rounds.inCommit, ticket{})
	if lost, ok := errors.AsType[lostRound](err); ok {
		err = unlessClosing(lost.error)
	}
	if cause == nil {
		return err
	}
	if err != nil {
		x.app.db.Logger().Warn("could not commit the input before a failure", "application", x.app.name, "error", err)
	}
	return cause
}

func unwrapLost(err error) error {
	if lost, ok := errors.AsType[lostRound](err); ok {
		return lost.error
	}
	return err
}

func unlessClosing(err error) error {
	if errors.Is(err, errClosing) {
		return nil
	}
	return err
}

// explain counts a step's failure, and returns it as users get it. It leaves any other error as it is.
func (x *executor) explain(err error) error {
	f, ok := errors.AsType[*flow.Failure](err)
	switch {
	case !ok:
		return err
	case f.Fatal:
		return f.Err
	}
	f.Step.Failed++
	return x.app.opts.Explain(f.Step.Name, f.Origin, f.Err)
}

// setAsideRecord deals with the failure of the record in hand, whose work has been undone.
func (x *executor) setAsideRecord(f *flow.Failure) error {
	if f.Fatal || !x.app.opts.Continue {
		return f
	}
	return x.SetAside(f)
}

// SetAside implements flow.Host.
func (x *executor) SetAside(f *flow.Failure) error {
	err := x.skip(f)
	if r := x.section.replay; x.app.deadLetters == nil || r != nil && !r.writesLetter(x.app.nodes[f.Step.ID]) {
		return nil
	}
	if letterErr := x.deadLetter(f); letterErr != nil {
		return errors.Join(err, letterErr)
	}
	return nil
}

// skip counts and logs a failure that no caller will see.
func (x *executor) skip(f *flow.Failure) error {
	err := x.explain(f)
	x.app.db.Logger().Warn("skipped a record", "application", x.app.name, "error", err)
	return err
}

// A dead letter's own headers begin with headerPrefix. Every one has stepHeader.
const headerPrefix, stepHeader = "streambed.", "step"

// deadLetter adds what failed to the outputs: an input record as it was stored, or what was due.
func (x *executor) deadLetter(f *flow.Failure) error {
	const maxErrorBytes = 4 << 10
	topic := x.app.deadLetters
	letter := typed.Placed{Partition: spread(&f.Origin, topic)}
	var own []log.Header
	header := func(name, value string) {
		own = append(own, log.Header{Key: headerPrefix + name, Value: []byte(value)})
	}
	if f.Subject == nil {
		var record log.Record
		r := &x.chunk.rows[x.row]
		x.chunk.record(r, x.graph.inputs[r.input], &record)
		letter.Entry = record.Entry
	} else {
		describeSubject(f.Subject, &letter.Entry, header)
	}
	if f.Origin.Topic != "" {
		header("topic", f.Origin.Topic)
		header("partition", strconv.Itoa(f.Origin.Partition))
		header("offset", strconv.FormatInt(f.Origin.Offset, 10))
	}
	text := f.Err.Error()
	header(stepHeader, f.Step.Name)
	header("error", text[:min(len(text), maxErrorBytes)])
	letter.Headers = append(letter.Headers[:len(letter.Headers):len(letter.Headers)], own...)
	if letter.Key != nil {
		letter.Partition = partition.Hash(letter.Key, topic.Partitions())
	}
	err := topic.Admit(letter.Partition, &letter.Entry)
	if errors.Is(err, errs.TooLarge) { // Its position or its key still leads to what failed.
		header("omitted", "value and headers")
		letter.Value, letter.Headers = []byte{}, own
		err = topic.Admit(letter.Partition, &letter.Entry)
	}
	if err == nil {
		x.staged.add(destination{topic: topic}, &letter)
		x.staged.pack()
	}
	return err
}

// describeSubject gives a letter the key and the value of what was due, as their codecs write them.
func describeSubject(s *flow.Subject, letter *log.Entry, header func(name, value string)) {
	*letter = log.Entry{Time: s.Time, Value: s.Value, Headers: s.Headers}
	if s.Value == nil && !s.Tombstone {
		letter.Value = []byte{}
	}
	if s.Key == nil {
		return
	}
	letter.Key, _ = s.Keys.Encoded(s.Key) // it has been decoded before
	if s.Keys.Inner != nil {
		_, start, end, _ := layout.CutWindow(s.Key)
		header("window-start", clock.Time(start).Format(time.RFC3339Nano))
		header("window-end", clock.Time(end).Format(time.RFC3339Nano))
	}
}
