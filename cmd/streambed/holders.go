package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/doors/jsonview"
	"github.com/streambed/streambed/internal/ground/render"
)

// heldBack says what each holder has left to read, if anything, and how to release one that is stopped.
func (c *cli) heldBack(holders []jsonview.Holder) (lines []string) {
	for _, h := range holders {
		if h.Offsets == 0 {
			continue
		}
		since := time.UnixMilli(h.SinceMillis).UTC().Format(time.RFC3339)
		lines = append(lines,
			fmt.Sprintf("%s of topic %s waits for %s %s, which has yet to read %s (about %s), the oldest from %s.",
				h.Delays(), h.Topic, h.Kind, oneLine(h.Name), counted(h.Offsets, "offset"), render.Size(h.Bytes), since))
		if !h.Running {
			lines = append(lines, "Run it again or, if it is gone for good, remove it with: "+c.suggest("group delete", []string{h.Name}, "--force"))
		}
	}
	return lines
}

// printHolders ends a listing with those that hold compaction back, if any do.
func (c *cli) printHolders(holders []jsonview.Holder) error {
	lines := c.heldBack(holders)
	if len(lines) == 0 {
		return nil
	}
	_, err := fmt.Fprintf(c.stdout, "\n%s\n", strings.Join(lines, "\n"))
	return err
}
