// Package jsonview has the JSON that the command and the console share, for the public types
// that do not serve as JSON themselves. It has times in milliseconds, null for an offset that
// is missing, and the number of each partition.
package jsonview

import (
	"time"

	"github.com/streambed/streambed"
)

// Settings are a topic's settings. A limit that is not set is -1.
type Settings struct {
	Compact                   bool    `json:"compact"`
	IndexKeys                 bool    `json:"indexKeys"`
	RetainForMillis           int64   `json:"retainForMillis"`
	RetainBytes               int64   `json:"retainBytes"`
	RetainTombstonesForMillis int64   `json:"retainTombstonesForMillis"`
	MinCompactionLagMillis    int64   `json:"minCompactionLagMillis"`
	MaxCompactionLagMillis    int64   `json:"maxCompactionLagMillis"`
	MinDirtyRatio             float64 `json:"minDirtyRatio"`
	Compression               string  `json:"compression"`
	ArrivalTime               bool    `json:"arrivalTime"`
	MaxTimeBehindMillis       int64   `json:"maxTimeBehindMillis"`
	MaxTimeAheadMillis        int64   `json:"maxTimeAheadMillis"`
	MaxRecordBytes            int64   `json:"maxRecordBytes"`
}

// SettingsOf converts a topic's settings.
func SettingsOf(c streambed.TopicConfig) Settings {
	millis := func(d time.Duration) int64 {
		if d < 0 {
			return -1
		}
		return d.Milliseconds()
	}
	return Settings{
		Compact:                   c.Compact,
		IndexKeys:                 c.IndexKeys,
		RetainForMillis:           millis(c.RetainFor),
		RetainBytes:               c.RetainBytes,
		RetainTombstonesForMillis: millis(c.RetainTombstonesFor),
		MinCompactionLagMillis:    millis(c.MinCompactionLag),
		MaxCompactionLagMillis:    millis(c.MaxCompactionLag),
		MinDirtyRatio:             c.MinDirtyRatio,
		Compression:               string(c.Compression),
		ArrivalTime:               c.ArrivalTime,
		MaxTimeBehindMillis:       millis(c.MaxTimeBehind),
		MaxTimeAheadMillis:        millis(c.MaxTimeAhead),
		MaxRecordBytes:            int64(c.MaxRecordBytes),
	}
}

// A Partition is a partition's bounds, with its number.
type Partition struct {
	Partition int   `json:"partition"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
	Bytes     int64 `json:"bytes"`
}

// PartitionsOf converts all of a topic's partitions.
func PartitionsOf(infos []streambed.PartitionInfo) []Partition {
	partitions := make([]Partition, len(infos))
	for number, p := range infos {
		partitions[number] = Partition{Partition: number, Start: p.Start, End: p.End, Bytes: p.Bytes}
	}
	return partitions
}

// A Holder is an application or a push that compaction of a topic waits for.
type Holder struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Topic   string `json:"topic"`
	Running bool   `json:"running"`
	// Offsets and Bytes are what it has yet to read, and SinceMillis is when the oldest of that arrived.
	Offsets     int64 `json:"offsets"`
	Bytes       int64 `json:"bytes"`
	SinceMillis int64 `json:"sinceMillis,omitzero"`
}

// HolderOf converts a holder.
func HolderOf(h streambed.Holder) Holder {
	holder := Holder{Name: h.Name, Kind: h.Kind, Topic: h.Topic, Running: h.Running, Offsets: h.Offsets, Bytes: h.Bytes}
	if !h.Since.IsZero() {
		holder.SinceMillis = h.Since.UnixMilli()
	}
	return holder
}

// Progress is how far a group has come in one partition.
type Progress struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Committed *int64 `json:"committed"` // nil if there is none
	Lost      int64  `json:"lost"`
	// Next is the offset of the first record that the group has yet to read, or else End.
	Next int64 `json:"next"`
	End  int64 `json:"end"`
	Lag  int64 `json:"lag"`
}

// ProgressOf converts a group's partition.
func ProgressOf(p streambed.GroupPartition) Progress {
	progress := Progress{Topic: p.Topic, Partition: p.Partition, Lost: p.Lost, Next: p.End - p.Lag, End: p.End, Lag: p.Lag}
	if p.Committed >= 0 {
		progress.Committed = &p.Committed
	}
	return progress
}
