package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
)

// runningSteps returns the steps of the group's application, each with its Counters, or none unless that is running.
func runningSteps(ctx context.Context, service *admin.Service, g admin.Group) ([]admin.Step, error) {
	if g.Application == "" {
		return nil, nil
	}
	app, err := service.Application(ctx, g.Application)
	if errors.Is(err, streambed.ErrNotFound) {
		return nil, nil // it was reset meanwhile
	}
	return slices.DeleteFunc(app.Steps, func(s admin.Step) bool { return s.Counters == nil }), err
}

// printSteps ends a listing with the steps, if there are any, and with what their results wait for.
func printSteps(w io.Writer, steps []admin.Step) error {
	if len(steps) == 0 {
		return nil
	}
	g := newGrid(w)
	g.row()
	g.row("STEP", "NAME", "IN", "OUT", "DROPPED", "LATE", "OVERTAKEN", "FAILED", "WATERMARK", "HELD BY")
	var waiting []string
	for _, step := range steps {
		s := step.Counters
		var watermark, heldBy string
		if !s.Watermark.IsZero() {
			watermark = s.Watermark.Format(time.RFC3339Nano)
		}
		if s.HeldByTopic != "" {
			heldBy = s.HeldByTopic + "/" + itoa(s.HeldByPartition)
		}
		g.row(itoa(step.ID), step.Name, itoa(s.In), itoa(s.Out), itoa(s.Dropped), itoa(s.Late), itoa(s.Overtaken), itoa(s.Failed),
			watermark, heldBy)
		if step.Waits {
			waiting = append(waiting, describeWait(step, watermark, heldBy))
		}
	}
	if err := g.flush(); err != nil || len(waiting) == 0 {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s\n%s\n", strings.Join(waiting, "\n"), watermarkAdvice)
	return err
}

const watermarkAdvice = `The watermark rises as later records reach the step, and waits for a silent partition until IdleAfter has passed.
If the input has ended, have the program call App.AdvanceTo or set AdvanceIdleAfter.`

func describeWait(step admin.Step, watermark, heldBy string) string {
	state := "has no watermark yet"
	if watermark != "" {
		state = "waits at the watermark " + watermark
	}
	text := fmt.Sprintf("Step %d, %s, %s.", step.ID, step.Name, state)
	if heldBy != "" {
		text += " It is held back by " + heldBy + "."
	}
	return oneLine(text)
}
