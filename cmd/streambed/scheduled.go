package main

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/jsonview"
	"github.com/streambed/streambed/internal/ground/clock"
)

func viewOfScheduled(s streambed.ScheduleStats) *jsonview.Scheduled {
	view := jsonview.ScheduledOf(s)
	if view != nil {
		view.Fault = inCommandWords.Replace(view.Fault)
	}
	return view
}

// nextDue says when the first waiting message is due, and how long ago that was.
func nextDue(s *jsonview.Scheduled) string {
	text := clock.Time(s.NextMillis).Format(time.RFC3339)
	if overdue := time.Duration(s.OverdueMillis) * time.Millisecond; overdue >= time.Second {
		text += " (overdue by " + formatDuration(overdue.Truncate(time.Second)) + ")"
	}
	return text
}

// scheduledNotes are for a topic's line in a list.
func scheduledNotes(s *jsonview.Scheduled) (notes []string) {
	if s == nil {
		return nil
	}
	if s.Waiting > 0 {
		notes = append(notes, itoa(s.Waiting)+" scheduled, next "+nextDue(s))
	}
	if s.Blocked > 0 {
		notes = append(notes, itoa(s.Blocked)+" blocked")
	}
	return notes
}

func addScheduledRows(g grid, s *jsonview.Scheduled) {
	if s == nil {
		return
	}
	g.row("scheduled", itoa(s.Waiting))
	if s.Waiting > 0 {
		g.row("next due", nextDue(s))
	}
	if s.Blocked > 0 {
		g.row("blocked", itoa(s.Blocked))
	}
	if s.Fault != "" {
		g.row("not appended", s.Fault)
	}
}
