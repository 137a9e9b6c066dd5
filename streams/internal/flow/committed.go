package flow

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// WatermarkIn returns the watermark of a step with a stored clock, as src holds it. Any goroutine may call it.
func (s *Step) WatermarkIn(src store.Source) (int64, error) {
	stored, ok, err := s.Store.In(src, layout.PartClock).Get(nil)
	time := int64(watermark.Beginning)
	// Format 1 has only the largest time, which was the watermark.
	for number := largestTime; ok && err == nil && len(stored) > 0 && number <= firstInput; number++ {
		stored, err = layout.CutInts(stored, &time)
	}
	return time, err
}
