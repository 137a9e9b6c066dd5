package main

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
)

// topicSettings are the settings that a command line gives a topic, as edits, so
// that one which is not given stays as it is.
type topicSettings struct {
	edits []func(*streambed.TopicConfig)
}

// settingsFlags gives cmd a flag for each setting of a topic.
func settingsFlags(cmd *cobra.Command) *topicSettings {
	type config = streambed.TopicConfig
	s := &topicSettings{}
	flags := cmd.Flags()
	flags.Func("partitions", "the `number` of partitions (1 in a new topic)",
		setting(s, parsePositive, func(c *config) *int { return &c.Partitions }))
	flags.BoolFunc("compact", "keep only each key's latest record",
		setting(s, strconv.ParseBool, func(c *config) *bool { return &c.Compact }))
	flags.BoolFunc("index-keys", "find a key's records without a scan; cannot be changed later",
		setting(s, strconv.ParseBool, func(c *config) *bool { return &c.IndexKeys }))
	flags.Func("retain-for", "remove records this `duration` after they arrive, such as 36h, 7d or forever",
		setting(s, orForever(parseDuration), func(c *config) *time.Duration { return &c.RetainFor }))
	flags.Func("retain-bytes", "remove the oldest records above this `size`, such as 10GiB or forever",
		setting(s, orForever(parseSize), func(c *config) *int64 { return &c.RetainBytes }))
	flags.Func("retain-tombstones-for", "the `duration` for which compaction keeps a tombstone (1d in a new topic)",
		setting(s, orForever(parseDuration), func(c *config) *time.Duration { return &c.RetainTombstonesFor }))
	flags.Func("min-compaction-lag", "the `duration` for which a new record is safe from compaction",
		setting(s, parseDuration, func(c *config) *time.Duration { return &c.MinCompactionLag }))
	flags.Func("max-compaction-lag", "compact a record this `duration` after it arrives, however few are new",
		setting(s, orForever(parseDuration), func(c *config) *time.Duration { return &c.MaxCompactionLag }))
	flags.Func("min-dirty-ratio", "the `share` of a partition that must be new before it is compacted (0.5 in a new topic)",
		setting(s, parseShare, func(c *config) *float64 { return &c.MinDirtyRatio }))
	flags.Func("compression", "the `method` for new batches: producer (in a new topic), snappy, lz4, zstd, gzip or none",
		setting(s, parseCompression, func(c *config) *streambed.Compression { return &c.Compression }))
	flags.BoolFunc("arrival-time", "stamp records with the time of their commit, not the writer's",
		setting(s, strconv.ParseBool, func(c *config) *bool { return &c.ArrivalTime }))
	flags.Func("max-time-behind", "refuse a Kafka client's record that is stamped over this `duration` ago",
		setting(s, orForever(parseDuration), func(c *config) *time.Duration { return &c.MaxTimeBehind }))
	flags.Func("max-time-ahead", "refuse a Kafka client's record that is stamped over this `duration` from now (1h in a new topic)",
		setting(s, orForever(parseDuration), func(c *config) *time.Duration { return &c.MaxTimeAhead }))
	flags.Func("max-record-bytes", "the largest `size` of a record, up to 60MiB (16MiB in a new topic)",
		setting(s, parseRecordSize, func(c *config) *int { return &c.MaxRecordBytes }))
	completeFlag(cmd, "compression", compressions...)
	return s
}

func setting[T any](s *topicSettings, parse func(string) (T, error), field func(*streambed.TopicConfig) *T) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		s.edits = append(s.edits, func(c *streambed.TopicConfig) { *field(c) = value })
		return err
	}
}

// given reports whether the command line has any setting.
func (s *topicSettings) given() bool { return len(s.edits) > 0 }

// apply changes the settings that were given.
func (s *topicSettings) apply(config *streambed.TopicConfig) {
	for _, edit := range s.edits {
		edit(config)
	}
}

// config returns the settings that were given, and zero for the others.
func (s *topicSettings) config() (config streambed.TopicConfig) {
	s.apply(&config)
	return config
}

// orForever refuses zero, which a user means as "at once" and the library takes for the default.
func orForever[N ~int64](parse func(string) (N, error)) func(string) (N, error) {
	return func(text string) (N, error) {
		if text == "forever" {
			return streambed.Forever, nil
		}
		n, err := parse(text)
		if err == nil && n == 0 {
			err = errors.New(`use more than zero, or "forever"`)
		}
		return n, err
	}
}

func parseShare(text string) (float64, error) {
	if share, err := strconv.ParseFloat(text, 64); err == nil && share > 0 && share <= 1 {
		return share, nil
	}
	return 0, errors.New("use a number above 0 and up to 1")
}

func parseRecordSize(text string) (int, error) {
	size, err := parseSize(text)
	if err == nil && (size < 1 || size > 60<<20) {
		err = errors.New("use 1 byte to 60MiB")
	}
	return int(size), err
}

var compressions = []string{"producer", "snappy", "lz4", "zstd", "gzip", "none"}

func parseCompression(text string) (streambed.Compression, error) {
	if !slices.Contains(compressions, text) {
		return "", errors.New("use producer, snappy, lz4, zstd, gzip or none")
	}
	return streambed.Compression(text), nil
}
