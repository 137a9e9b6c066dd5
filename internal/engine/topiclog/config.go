package topiclog

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// The limits on a Config.
const (
	MaxPartitions         = 10_000
	LargestMaxRecordBytes = 60 << 20 // with its framing, fits in batch.MaxBytes
)

const (
	maxNameLen = 249 // Kafka's
	maxHeaders = 10_000
)

var compressions = map[log.Compression]batch.Compression{
	"none": batch.None, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd,
	log.ProducerCompression: batch.Snappy, // for the program's own batches
}

// overlay returns c with base's settings wherever c has no opinion.
func overlay(c, base log.Config) log.Config {
	return log.Config{
		Partitions:          cmp.Or(c.Partitions, base.Partitions),
		Compact:             c.Compact || base.Compact,
		IndexKeys:           c.IndexKeys || base.IndexKeys,
		RetainFor:           cmp.Or(c.RetainFor, base.RetainFor),
		RetainBytes:         cmp.Or(c.RetainBytes, base.RetainBytes),
		RetainTombstonesFor: cmp.Or(c.RetainTombstonesFor, base.RetainTombstonesFor),
		MinCompactionLag:    cmp.Or(c.MinCompactionLag, base.MinCompactionLag),
		MaxCompactionLag:    cmp.Or(c.MaxCompactionLag, base.MaxCompactionLag),
		MinDirtyRatio:       cmp.Or(c.MinDirtyRatio, base.MinDirtyRatio),
		Compression:         cmp.Or(c.Compression, base.Compression),
		ArrivalTime:         c.ArrivalTime || base.ArrivalTime,
		MaxTimeBehind:       cmp.Or(c.MaxTimeBehind, base.MaxTimeBehind),
		MaxTimeAhead:        cmp.Or(c.MaxTimeAhead, base.MaxTimeAhead),
		MaxRecordBytes:      cmp.Or(c.MaxRecordBytes, base.MaxRecordBytes),
	}
}

// Merge returns what two declarations of a topic say together, or the first setting
// on which they differ. Declaring fewer partitions is no difference, as ever.
func Merge(name string, a, b log.Config) (log.Config, error) {
	a.Partitions = max(a.Partitions, b.Partitions)
	b.Partitions = a.Partitions
	other := reflect.ValueOf(overlay(b, a))
	for field, one := range reflect.ValueOf(overlay(a, b)).Fields() {
		if two := other.FieldByIndex(field.Index); !one.Equal(two) {
			return a, errs.New(errs.Invalid, "topic %s is declared twice, with %s %s and %s; give it one value",
				name, field.Name, spell(one), spell(two))
		}
	}
	return overlay(a, b), nil
}

// spell returns a setting as a program would write it.
func spell(setting reflect.Value) string {
	if setting.CanInt() && setting.Int() == log.Forever {
		return "Forever"
	}
	return fmt.Sprint(setting)
}

// Validate reports a topic's name or setting that is out of range.
func Validate(name string, c log.Config) error {
	if err := validateName(name); err != nil {
		return err
	}
	var problem string
	_, knownCompression := compressions[c.Compression]
	switch {
	case c.Partitions < 0 || c.Partitions > MaxPartitions:
		problem = fmt.Sprintf("Partitions is %d; use 1 to %d", c.Partitions, MaxPartitions)
	case c.RetainFor < log.Forever, 0 < c.RetainFor && c.RetainFor < time.Millisecond: // a number without its unit
		problem = fmt.Sprintf("RetainFor is %v; use a millisecond or more, such as 7 * 24 * time.Hour, or Forever", c.RetainFor)
	case c.RetainBytes < log.Forever:
		problem = fmt.Sprintf("RetainBytes is %d; use a positive size, or Forever", c.RetainBytes)
	case c.RetainTombstonesFor < log.Forever:
		problem = fmt.Sprintf("RetainTombstonesFor is %v; use a positive time, or Forever", c.RetainTombstonesFor)
	case c.MinCompactionLag < 0:
		problem = fmt.Sprintf("MinCompactionLag is %v; it cannot be negative", c.MinCompactionLag)
	case c.MaxCompactionLag < log.Forever, 0 < c.MaxCompactionLag && c.MaxCompactionLag < c.MinCompactionLag:
		problem = fmt.Sprintf("MaxCompactionLag is %v; use a positive time no less than MinCompactionLag, or Forever", c.MaxCompactionLag)
	case c.MaxTimeBehind < log.Forever:
		problem = fmt.Sprintf("MaxTimeBehind is %v; use a positive time, or Forever", c.MaxTimeBehind)
	case c.MaxTimeAhead < log.Forever:
		problem = fmt.Sprintf("MaxTimeAhead is %v; use a positive time, or Forever", c.MaxTimeAhead)
	case !(c.MinDirtyRatio >= 0 && c.MinDirtyRatio <= 1):
		problem = fmt.Sprintf("MinDirtyRatio is %v; use a share between 0 and 1", c.MinDirtyRatio)
	case c.Compression != "" && !knownCompression:
		problem = fmt.Sprintf("Compression is %q; use producer, snappy, lz4, zstd, gzip or none", c.Compression)
	case c.MaxRecordBytes < 0 || c.MaxRecordBytes > LargestMaxRecordBytes:
		problem = fmt.Sprintf("MaxRecordBytes is %d; use 1 to %d", c.MaxRecordBytes, LargestMaxRecordBytes)
	default:
		return nil
	}
	return errs.New(errs.Invalid, "topic %s: %s", name, problem)
}

// validateName applies Kafka's rule, so that any topic can be moved to Kafka.
func validateName(name string) error {
	illegal := strings.ContainsFunc(name, func(r rune) bool {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		return !letter && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	})
	if illegal || name == "" || name == "." || name == ".." || len(name) > maxNameLen {
		return errs.New(errs.Invalid,
			`%.300q is not a topic name; use 1 to %d ASCII letters, digits, '.', '_' and '-', other than "." and ".."`,
			name, maxNameLen)
	}
	return nil
}
