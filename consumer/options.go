package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
)

const (
	defaultMaxPollRecords  = 1000
	defaultMaxPollBytes    = 1 << 20
	defaultAutoCommitEvery = 5 * time.Second
	defaultMaxPollInterval = 5 * time.Minute
)

// Options configure a consumer. The zero value, like nil, reads every partition
// from its oldest record and remembers nothing.
type Options struct {
	// Group names the consumers to share partitions with, and the offsets to resume
	// from and commit to.
	Group string
	// Name labels the consumer in its group's description. Empty means a number.
	Name string
	// Partitions chooses the partitions of each topic by hand. In a group they are
	// this consumer's until it is closed, and the other members share the rest.
	Partitions []int

	// Start is where to begin in a topic that the group has no offsets in. Zero
	// means [streambed.Earliest]. A topic or partition that is made after the
	// consumer is read from its beginning.
	Start streambed.Start
	// IfTrimmed is where to go on from when the next record has been removed by
	// retention or trimming, or compaction has removed a tombstone that the consumer
	// had yet to read. Zero means that Poll returns [streambed.ErrTrimmed].
	IfTrimmed streambed.Start

	// ManualCommit turns off automatic commits, which otherwise cover what
	// earlier polls returned, never the records of the latest.
	ManualCommit bool
	// AtMostOnce has Poll commit its records before it returns them, so that a crash
	// may lose them but they never come again.
	AtMostOnce bool
	// AutoCommitEvery is the time between automatic commits. Zero means 5 s.
	AutoCommitEvery time.Duration

	// MaxPollRecords bounds what one poll returns. Zero means 1,000, or as few as
	// 100 while a member that shares its group is new or slow.
	MaxPollRecords int
	// MaxPollBytes ends a poll with the record that reaches it. Zero means 1 MiB.
	MaxPollBytes int
	// MaxPollInterval is how long a member may go without polling or moving an offset.
	// The group's other members then take its partitions until it polls again. A group
	// whose work proves to take longer allows more for a while. Zero means 5 min.
	MaxPollInterval time.Duration

	// OnAssigned is told of partitions before any of their records is returned, so
	// it is the place to load state, Seek or Pause. Poll calls it, once for each
	// topic. Both hooks may call any method of the consumer but Poll.
	OnAssigned func(topic string, partitions []int)
	// OnRevoked is told of partitions that the consumer no longer reads. When Poll
	// calls it they are gone already, and can no longer be committed. Close calls it
	// while they still can. So does DB.Close, which the hook must not call in turn.
	OnRevoked func(topic string, partitions []int)
}

// checked returns a copy of the options with the defaults filled in.
func (o *Options) checked(readOnly bool) (Options, error) {
	var opts Options
	if o != nil {
		opts = *o
	}
	if err := opts.validate(readOnly); err != nil {
		return opts, err
	}
	opts.Partitions = slices.Compact(slices.Sorted(slices.Values(opts.Partitions)))
	opts.Start = cmp.Or(opts.Start, streambed.Earliest())
	opts.AutoCommitEvery = cmp.Or(opts.AutoCommitEvery, defaultAutoCommitEvery)
	opts.MaxPollRecords = cmp.Or(opts.MaxPollRecords, defaultMaxPollRecords)
	opts.MaxPollBytes = cmp.Or(opts.MaxPollBytes, defaultMaxPollBytes)
	opts.MaxPollInterval = cmp.Or(opts.MaxPollInterval, defaultMaxPollInterval)
	return opts, group.CheckStart(opts.Start)
}

func (o *Options) validate(readOnly bool) error {
	invalid := func(why string) error { return errs.New(errs.Invalid, "consumer: %s", why) }
	_, trimmedToOffset := o.IfTrimmed.Offset()
	switch {
	case o.AutoCommitEvery < 0 || o.MaxPollRecords < 0 || o.MaxPollBytes < 0 || o.MaxPollInterval < 0:
		return invalid("AutoCommitEvery, MaxPollRecords, MaxPollBytes and MaxPollInterval cannot be negative; " +
			"use zero for the default")
	case o.Partitions != nil && len(o.Partitions) == 0:
		return invalid("Partitions is empty; name at least one, or leave it nil for all")
	case slices.ContainsFunc(o.Partitions, func(p int) bool { return p < 0 }):
		return invalid("Partitions has a negative number; partitions count from 0")
	case trimmedToOffset:
		return invalid("IfTrimmed cannot be an offset, which may be trimmed too; use Earliest, Latest or AtTime")
	case o.AtMostOnce && o.ManualCommit:
		return invalid("AtMostOnce commits in every poll, and ManualCommit in none; set only one")
	case o.AtMostOnce && o.Group == "":
		return invalid("AtMostOnce has no group to commit to; set Options.Group")
	case o.AtMostOnce && readOnly:
		return errReadOnly(o.Group)
	case o.Group != "":
		return group.ValidateName(o.Group)
	}
	return nil
}

func errReadOnly(group string) error {
	return errs.New(errs.ReadOnly, "group %s cannot commit to a read-only database; open it without that option", group)
}
