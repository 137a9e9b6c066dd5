package streams

import (
	"cmp"
	"errors"
	"math"
	"runtime"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// Options configure an application. The zero value, like nil, suits most.
// Tasks, CacheBytes and MaxRoundRecords change its speed and never its results.
type Options struct {
	// Tasks is how many goroutines share the decoding of the input, and the filters, maps and slow
	// aggregations that come first, at most 1,024. Zero means
	// one for each core, or a single one while that work is too cheap to be worth sharing.
	Tasks int
	// CacheBytes bounds the rows kept in memory, over all stores. Zero means 128 MiB.
	CacheBytes int64
	// MaxRoundRecords bounds the input of one commit. Zero leaves it to the bounds
	// on a round's time and size.
	MaxRoundRecords int
	// MaxChangedKeys is how many changed keys a watched table keeps, for watchers that are behind. Zero means 1,000,000.
	MaxChangedKeys int
	// IdleAfter is how long the watermark waits for a partition to which nothing is written. Raise it
	// for writers that pause for longer, and then send old records. Zero means a minute,
	// [streambed.Forever] that no partition is ever idle, and [AtOnce] that none is waited for.
	IdleAfter time.Duration
	// MaxFuture is how far ahead of its arrival a record may be stamped and still bring the time of its
	// partition up to that arrival. One that is further is processed, but moves no time. Zero means an hour.
	MaxFuture time.Duration
	// AdvanceIdleAfter lets the last windows close. Once a step has had no input for
	// this long, and none is waiting, its stream time runs on with the wall clock from
	// where it stood. Zero means that only records move stream time.
	AdvanceIdleAfter time.Duration

	// OnFailure says what follows a [StepError].
	OnFailure OnFailure
	// DeadLetterTopic names the topic that DeadLetter writes to. Zero means
	// APPLICATION-dead-letters.
	DeadLetterTopic string
	// OnChange says what Start does about a store that has changed its kind, types,
	// windows or topics.
	OnChange OnChange
	// SkipTrimmed goes on from the oldest record when unread input was trimmed. Without
	// it the application stops with streambed.ErrTrimmed. It also lets a new store be backfilled
	// from what retention and compaction have left.
	SkipTrimmed bool

	_ [0]func() // not comparable, so that any field can be added
}

// AtOnce is an [Options.IdleAfter] with which no partition is waited for. Each step then goes by the
// largest time that it has taken in, as in Kafka Streams with one partition.
const AtOnce = time.Nanosecond

// OnFailure says what follows when a step cannot handle a record.
type OnFailure int

const (
	// Stop commits the input before the record, and stops the application with a
	// [StepError]. Started again, it begins with that record.
	Stop OnFailure = iota
	// Skip undoes all that the record did, in every step, other than calls of ForEach and Peek. A final
	// result, a timer or a record that has waited is skipped by itself. The failure is counted and logged.
	Skip
	// DeadLetter is Skip that also writes the input record, as it was stored, to the
	// dead-letter topic in the same commit. Its headers gain streambed.topic,
	// streambed.partition, streambed.offset, streambed.step and streambed.error. One
	// too large for that topic goes without its value, and with streambed.omitted.
	DeadLetter
)

// OnChange says what [Start] does about stores that do not fit the topology.
//
// Under Refuse and KeepRows, a store that has missed input because it is new is backfilled: it is built
// from history while the rest runs on. An index always is. A changed function, and a new step without a
// store, apply to new input. To apply them to all of it, call [Reset].
type OnChange int

const (
	// Refuse returns [ErrChanged], which lists the stores, and changes nothing.
	Refuse OnChange = iota
	// Reprocess does what [Reset] does, and so writes all outputs again.
	Reprocess
	// StartEmpty empties the stores, and goes on from the committed offsets.
	StartEmpty
	// KeepRows goes on with the stores as they are, though the topics that feed them
	// have changed, as when a topic's successor takes over. It refuses any other change.
	KeepRows
)

// ErrChanged is matched by the error of a [Start] that [Options.OnChange] could get past.
// That error matches streambed.ErrInvalid too.
var ErrChanged = run.ErrChanged

// ErrBackfilling is matched by the error of a query whose store is new, and has yet to catch up with the rest. [App.CatchUp]
// waits for that, and [Stats] show its progress. The error matches streambed.ErrConflict too.
var ErrBackfilling = run.ErrBackfilling

const (
	maxTasks          = 1024
	defaultCacheBytes = 128 << 20
)

func millisOrForever(d time.Duration) int64 {
	if d == streambed.Forever {
		return watermark.Forever
	}
	return d.Milliseconds()
}

func (o *Options) resolve(t *Topology) (run.Options, error) {
	var mistakes []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			mistakes = append(mistakes, errs.New(errs.Invalid, "streams.Options."+format, args...))
		}
	}
	refuse(o.Tasks < 0 || o.Tasks > maxTasks, "Tasks is %d; use 1 to %d, or zero for one a core", o.Tasks, maxTasks)
	refuse(o.CacheBytes < 0, "CacheBytes is %d; use a positive size, or zero for the default", o.CacheBytes)
	refuse(o.MaxRoundRecords < 0, "MaxRoundRecords is %d; use a positive number, or zero", o.MaxRoundRecords)
	refuse(o.MaxChangedKeys < 0, "MaxChangedKeys is %d; use a positive number, or zero for a million", o.MaxChangedKeys)
	refuse(o.IdleAfter < time.Millisecond && o.IdleAfter != 0 && o.IdleAfter != AtOnce && o.IdleAfter != streambed.Forever,
		"IdleAfter is %v; use a millisecond or more, streams.AtOnce, streambed.Forever, or zero for a minute", o.IdleAfter)
	refuse(o.MaxFuture < 0, "MaxFuture is %v; use a positive time, or zero for an hour", o.MaxFuture)
	refuse(o.AdvanceIdleAfter != 0 && o.AdvanceIdleAfter != streambed.Forever && o.AdvanceIdleAfter < time.Millisecond,
		"AdvanceIdleAfter is %v; use a millisecond or more, or zero for never", o.AdvanceIdleAfter)
	refuse(o.OnFailure < Stop || o.OnFailure > DeadLetter, "OnFailure is %d; use Stop, Skip or DeadLetter", o.OnFailure)
	refuse(o.OnChange < Refuse || o.OnChange > KeepRows,
		"OnChange is %d; use Refuse, Reprocess, StartEmpty or KeepRows", o.OnChange)
	refuse(o.DeadLetterTopic != "" && o.OnFailure != DeadLetter, "DeadLetterTopic is set; set OnFailure to DeadLetter too")
	var letters string
	if o.OnFailure == DeadLetter && t != nil {
		letters = cmp.Or(o.DeadLetterTopic, run.DeadLetterName(t.name))
		mistakes = append(mistakes, topiclog.Validate(letters, log.Config{}))
		_, isStream := t.sources[sourceKey{letters, false}]
		_, isTable := t.sources[sourceKey{letters, true}]
		refuse(isStream || isTable, "DeadLetterTopic is %s, which the application reads; name another", letters)
		refuse(run.IsChangelog(t.name, t.nodes, letters), "DeadLetterTopic is %s, which is a changelog; name another", letters)
	}
	return run.Options{
		Idleness: watermark.Settings{
			IdleAfter:  millisOrForever(cmp.Or(o.IdleAfter, time.Minute)),
			RunOnAfter: millisOrForever(cmp.Or(o.AdvanceIdleAfter, streambed.Forever)),
		},
		SkipTrimmed: o.SkipTrimmed, OnChange: run.OnChange(o.OnChange),
		Continue: o.OnFailure != Stop, DeadLetters: letters, DeadLettersNamed: o.DeadLetterTopic != "",
		Tasks:           cmp.Or(o.Tasks, min(runtime.GOMAXPROCS(0), maxTasks)),
		TasksGiven:      o.Tasks != 0,
		CacheBytes:      cmp.Or(o.CacheBytes, defaultCacheBytes),
		MaxRoundRecords: cmp.Or(o.MaxRoundRecords, math.MaxInt32),
		MaxChangedKeys:  o.MaxChangedKeys,
		MaxFutureMillis: cmp.Or(o.MaxFuture, time.Hour).Milliseconds(),
		Explain: func(step string, origin flow.Origin, cause error) error {
			position := streambed.Position{Partition: origin.Partition, Offset: origin.Offset}
			return &StepError{Application: t.name, Step: step, Topic: origin.Topic, Position: position, Err: cause}
		},
	}, errors.Join(mistakes...)
}
