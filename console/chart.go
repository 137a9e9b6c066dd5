package console

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/ground/clock"
)

type point struct {
	millis int64
	value  float64
}

// A chart is a line over time, in a box of 100 by 100 that the page stretches.
type chart struct {
	Line        string // SVG points; empty if there are too few
	Top, Middle string // the labels of the scale, which begins at zero
	From, To    string
}

func newChart(points []point) chart {
	if len(points) < 2 {
		return chart{}
	}
	first := points[0].millis
	last := points[len(points)-1].millis
	top := 2.0
	for _, p := range points {
		top = max(top, p.value)
	}
	top = roundUp(top)
	var line strings.Builder
	for _, p := range points {
		x := 100 * float64(p.millis-first) / float64(max(last-first, 1))
		y := 100 - 100*p.value/top
		fmt.Fprintf(&line, "%.1f,%.1f ", x, y)
	}
	return chart{
		Line: line.String(), Top: abbreviate(top), Middle: abbreviate(top / 2),
		From: clock.Time(first).Format(time.TimeOnly), To: clock.Time(last).Format(time.TimeOnly),
	}
}

// roundUp returns a round number that is not less than n, and whose half is round too.
func roundUp(n float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(n)))
	for _, step := range []float64{1, 2, 3, 4, 6, 8} {
		if n <= step*unit {
			return step * unit
		}
	}
	return 10 * unit
}
