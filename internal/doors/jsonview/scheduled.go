package jsonview

import "github.com/streambed/streambed"

// Scheduled describes the messages that are scheduled for a topic.
type Scheduled struct {
	Waiting int64 `json:"waiting"`
	// NextMillis is when the first of those is due, and OverdueMillis how long ago that was.
	NextMillis    int64 `json:"nextMillis,omitzero"`
	OverdueMillis int64 `json:"overdueMillis"`
	Blocked       int64 `json:"blocked"`
	// Fault is why messages are blocked or overdue, if that is known.
	Fault string `json:"fault,omitempty"`
}

// ScheduledOf converts a topic's figures. It returns nil if the topic has no scheduled message.
func ScheduledOf(s streambed.ScheduleStats) *Scheduled {
	if s.Waiting == 0 && s.Blocked == 0 {
		return nil
	}
	view := &Scheduled{Waiting: s.Waiting, OverdueMillis: s.Overdue.Milliseconds(), Blocked: s.Blocked}
	if !s.Next.IsZero() {
		view.NextMillis = s.Next.UnixMilli()
	}
	if s.Err != nil {
		view.Fault = s.Err.Error()
	}
	return view
}
