package jsonview

import (
	"time"

	"github.com/streambed/streambed"
)

// Work has a work group's figures.
type Work struct {
	Topic       string `json:"topic"`
	DeadLetters string `json:"deadLetters"`
	Active      bool   `json:"active"`
	Waiting     int64  `json:"waiting"`
	Running     int64  `json:"running"`
	Retrying    int64  `json:"retrying"`
	Dead        int64  `json:"dead"`
	// OldestAgeMillis is the age of the oldest record that is not yet done, or zero.
	OldestAgeMillis int64 `json:"oldestAgeMillis"`
}

// WorkOf converts a group's figures, which are nil unless it is a work group.
func WorkOf(w *streambed.WorkStats) *Work {
	if w == nil {
		return nil
	}
	return &Work{
		Topic: w.Topic, DeadLetters: w.DeadLetters, Active: w.Active,
		Waiting: w.Waiting, Running: w.Running, Retrying: w.Retrying, Dead: w.Dead, OldestAgeMillis: w.OldestAge.Milliseconds(),
	}
}

// OldestAge is for people to read. It is empty if every record is done.
func (w *Work) OldestAge() string {
	if w.Waiting+w.Running+w.Retrying == 0 {
		return ""
	}
	return (time.Duration(w.OldestAgeMillis) * time.Millisecond).Round(time.Second).String()
}

// Delays names what waits for the holder, to begin a sentence. Only a work group holds retention back too.
func (h Holder) Delays() string {
	if h.Kind == "work group" {
		return "Cleaning"
	}
	return "Compaction"
}
