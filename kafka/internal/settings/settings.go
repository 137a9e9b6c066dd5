// Package settings translates between a topic's settings and Kafka's topic configs.
package settings

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// The configs that Kafka does not have. The codecs' can only be read.
const (
	Prefix     = "streambed."
	IndexKeys  = Prefix + "index.keys"
	KeyCodec   = Prefix + "key.codec"
	ValueCodec = Prefix + "value.codec"
)

const (
	policy        = "cleanup.policy"
	maxTimeBehind = "message.timestamp.before.max.ms"
	maxTimeAhead  = "message.timestamp.after.max.ms"
	maxTimeApart  = "message.timestamp.difference.max.ms" // the older name for both
)

const (
	longestMillis = math.MaxInt64 / int64(time.Millisecond)
	unlimited     = "9223372036854775807"
	leastRatio    = 1e-9 // stands for 0, which as a setting means its default
)

// A field is one config that a setting stands for.
type field struct {
	get func(log.Config) string
	set func(c *log.Config, value string) error
}

var fields = map[string]field{
	policy:                  {describePolicy, setPolicy},
	"retention.ms":          milliseconds(func(c *log.Config) *time.Duration { return &c.RetainFor }, time.Millisecond),
	"delete.retention.ms":   milliseconds(func(c *log.Config) *time.Duration { return &c.RetainTombstonesFor }, time.Nanosecond),
	"min.compaction.lag.ms": milliseconds(func(c *log.Config) *time.Duration { return &c.MinCompactionLag }, 0),
	"max.compaction.lag.ms": limit(func(c *log.Config) *time.Duration { return &c.MaxCompactionLag }),
	maxTimeBehind:           limit(func(c *log.Config) *time.Duration { return &c.MaxTimeBehind }),
	maxTimeAhead:            limit(func(c *log.Config) *time.Duration { return &c.MaxTimeAhead }),
	"retention.bytes": { // Kafka's is for each partition
		func(c log.Config) string {
			if c.RetainBytes < 0 {
				return "-1"
			}
			return strconv.FormatInt(c.RetainBytes/int64(c.Partitions), 10)
		},
		func(c *log.Config, value string) error {
			n, err := parseWhole(value, -1)
			c.RetainBytes = -1
			if n >= 0 && n <= math.MaxInt64/int64(c.Partitions) {
				c.RetainBytes = max(n*int64(c.Partitions), 1)
			}
			return err
		},
	},
	"min.cleanable.dirty.ratio": {
		func(c log.Config) string {
			if c.MinDirtyRatio <= leastRatio {
				return "0"
			}
			return strconv.FormatFloat(c.MinDirtyRatio, 'f', -1, 64)
		},
		func(c *log.Config, value string) error {
			ratio, err := strconv.ParseFloat(value, 64)
			if err != nil || !(ratio >= 0 && ratio <= 1) {
				return errors.New("use a share between 0 and 1")
			}
			c.MinDirtyRatio = max(ratio, leastRatio)
			return nil
		},
	},
	"max.message.bytes": {
		func(c log.Config) string { return strconv.Itoa(c.MaxRecordBytes) },
		func(c *log.Config, value string) error {
			n, err := parseWhole(value, 1)
			c.MaxRecordBytes = int(min(n, topiclog.LargestMaxRecordBytes))
			return err
		},
	},
	"compression.type": choice(func(c *log.Config) *log.Compression { return &c.Compression }, map[string]log.Compression{
		"producer": "producer", "uncompressed": "none", "gzip": "gzip", "snappy": "snappy", "lz4": "lz4", "zstd": "zstd",
	}),
	"message.timestamp.type": choice(func(c *log.Config) *bool { return &c.ArrivalTime },
		map[string]bool{"CreateTime": false, "LogAppendTime": true}),
	IndexKeys: choice(func(c *log.Config) *bool { return &c.IndexKeys }, map[string]bool{"false": false, "true": true}),
	"min.insync.replicas": {
		func(log.Config) string { return "1" },
		func(_ *log.Config, value string) error {
			if value != "1" {
				return errors.New("there is one copy of each partition, so use 1")
			}
			return nil
		},
	},
}

// Describe returns every config of a topic with these settings.
func Describe(c log.Config) map[string]string {
	c = c.WithDefaults()
	configs := make(map[string]string, len(fields))
	for name, f := range fields {
		configs[name] = f.get(c)
	}
	return configs
}

// Default returns the value that a config has once it is deleted.
func Default(name string) string {
	switch {
	case Known(name):
		return fields[name].get(log.Config{}.WithDefaults())
	case name == maxTimeApart:
		return unlimited
	}
	return unstored[name].standard
}

// Known reports whether a setting stands for the config with this name.
func Known(name string) bool { return fields[name].get != nil }

// Apply returns c with the given configs. As in Kafka, a topic whose policy is to compact
// and not to delete has no retention.
func Apply(c log.Config, configs map[string]string) (log.Config, error) {
	c = c.WithDefaults()
	cleanup := cmp.Or(configs[policy], describePolicy(c))
	if apart, given := configs[maxTimeApart]; given {
		both := map[string]string{maxTimeBehind: apart, maxTimeAhead: apart}
		maps.Copy(both, configs)
		delete(both, maxTimeApart)
		configs = both
	}
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		var err error
		value := strings.TrimSpace(configs[name])
		switch {
		case Known(name):
			err = fields[name].set(&c, value)
		case unstored[name].check != nil:
			err = unstored[name].check(value)
		default:
			return c, errs.New(errs.Invalid, "%.100q is not a topic config that can be set here", name)
		}
		if err != nil {
			return c, errs.New(errs.Invalid, "%s cannot be %.100q: %w", name, configs[name], err)
		}
	}
	if !strings.Contains(cleanup, "delete") {
		c.RetainFor = -1
		c.RetainBytes = -1
	}
	return c.WithDefaults(), nil
}

func describePolicy(c log.Config) string {
	switch {
	case !c.Compact:
		return "delete"
	case c.RetainFor < 0 && c.RetainBytes < 0:
		return "compact"
	}
	return "compact,delete"
}

func setPolicy(c *log.Config, value string) error {
	c.Compact = false
	for part := range strings.SplitSeq(value, ",") {
		switch strings.TrimSpace(part) {
		case "compact":
			c.Compact = true
		case "delete":
		default:
			return errors.New("use delete, compact or both")
		}
	}
	return nil
}

func parseWhole(value string, least int64) (int64, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < least {
		return 0, errors.New("use a whole number from " + strconv.FormatInt(least, 10))
	}
	return n, nil
}

// milliseconds returns the field for a duration. A config of 0 becomes the given zero, since
// a setting of 0 may mean its default. Kafka writes "for ever" as -1, or as a very long time.
func milliseconds(at func(*log.Config) *time.Duration, zero time.Duration) field {
	return field{
		func(c log.Config) string {
			if *at(&c) < 0 {
				return "-1"
			}
			return strconv.FormatInt(at(&c).Milliseconds(), 10)
		},
		func(c *log.Config, value string) error {
			n, err := parseWhole(value, -1)
			*at(c) = cmp.Or(time.Duration(min(n, longestMillis))*time.Millisecond, zero)
			if n < 0 {
				*at(c) = -1
			}
			return err
		},
	}
}

// limit returns the field for a duration that Kafka turns off by the largest number.
func limit(at func(*log.Config) *time.Duration) field {
	return field{
		func(c log.Config) string {
			if *at(&c) < 0 {
				return unlimited
			}
			return strconv.FormatInt(at(&c).Milliseconds(), 10)
		},
		func(c *log.Config, value string) error {
			n, err := parseWhole(value, 0)
			*at(c) = log.Forever
			if n < longestMillis {
				*at(c) = max(time.Duration(n)*time.Millisecond, time.Nanosecond)
			}
			return err
		},
	}
}

func choice[T comparable](at func(*log.Config) *T, values map[string]T) field {
	names := slices.Sorted(maps.Keys(values))
	return field{
		func(c log.Config) string {
			return names[slices.IndexFunc(names, func(name string) bool { return values[name] == *at(&c) })]
		},
		func(c *log.Config, name string) error {
			value, ok := values[name]
			if !ok {
				return errors.New("use one of " + strings.Join(names, ", "))
			}
			*at(c) = value
			return nil
		},
	}
}
