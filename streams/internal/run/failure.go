package run

import (
	"errors"
	"strconv"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams/internal/flow"
)

// A halt is a failure that stops the application. The round that held it is
// thrown away, and run again up to the offsets in until.
type halt struct {
	error
	until    offsets
	starting bool // the round was of the first cut
}

// A fatal failure is no fault of the record in hand, so skipping it would not help.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// failure counts a step's failure, logs it if no caller will see it, and returns
// it as users do.
func (x *executor) failure(step *flow.Step, origin flow.Origin, cause error) error {
	step.Failed.Add(1)
	err := x.app.opts.Explain(step.Name, origin, cause)
	if x.app.opts.Continue {
		x.app.db.Logger().Warn("skipped a record", "application", x.app.name, "error", err)
	}
	return err
}

func (x *executor) handleFailures(s *slice) error {
	lettered := int32(-1)
	for _, f := range s.Failures() {
		if cause, ok := errors.AsType[fatal](f.Err); ok {
			return cause.error
		}
		err := x.failure(f.Step, s.Origins[f.Seq], f.Err)
		switch {
		case !x.app.opts.Continue:
			return &halt{err, x.progress.before(s, int(f.Seq)), x.round.starting}
		case x.app.deadLetters != nil && (f.Seq != lettered || s.Tick):
			lettered = f.Seq
			if letterErr := x.deadLetter(s, f); letterErr != nil {
				return errors.Join(err, letterErr)
			}
		}
	}
	return nil
}

// A dead letter's own headers begin with headerPrefix. Every one has stepHeader.
const headerPrefix, stepHeader = "streambed.", "step"

// deadLetter adds the input that failed to the round's outputs, as it was stored.
func (x *executor) deadLetter(s *slice, f flow.Failure) error {
	const maxErrorBytes = 4 << 10
	topic, origin := x.app.deadLetters, s.Origins[f.Seq]
	letter := typed.Placed{Partition: spread(origin, topic)}
	header := func(name, value string) {
		letter.Headers = append(letter.Headers, log.Header{Key: headerPrefix + name, Value: []byte(value)})
	}
	if s.Tick {
		letter.Time, letter.Value = s.Wall, []byte{}
	} else {
		letter.Entry = s.records[f.Seq]
		header("topic", origin.Topic)
		header("partition", strconv.Itoa(origin.Partition))
		header("offset", strconv.FormatInt(origin.Offset, 10))
	}
	text := f.Err.Error()
	header(stepHeader, f.Step.Name)
	header("error", text[:min(len(text), maxErrorBytes)])
	if letter.Key != nil {
		letter.Partition = partition.Hash(letter.Key, topic.Partitions())
	}
	err := topic.Admit(letter.Partition, &letter.Entry)
	if errors.Is(err, errs.TooLarge) && !s.Tick {
		// Its position still leads to the record.
		letter.Value, letter.Headers = []byte{}, letter.Headers[len(s.records[f.Seq].Headers):]
		header("omitted", "value and headers")
		err = topic.Admit(letter.Partition, &letter.Entry)
	}
	if err != nil {
		return err
	}
	x.round.outputs.add(topic, &letter)
	return nil
}
