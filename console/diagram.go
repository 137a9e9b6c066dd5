package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/streams"
)

// These sizes are in pixels. The template app.html places a box's text to match.
const (
	boxWidth      = 220
	stoppedHeight = 64 // of a box
	runningHeight = 98 // with the lines for a watermark
	boxGap        = 24
	rowGap        = 34
	diagramMargin = 4
	arrowhead     = 7
)

// boxLineRunes is how many characters fit on one line of a box.
const boxLineRunes = 27

// A diagram is an application's topology, ready to be drawn in SVG.
type diagram struct {
	Width, Height int
	BoxHeight     int
	Boxes         []box
	Arrows        []arrow
}

// A box shows one step.
type box struct {
	X, Y                  int
	Class, Link, Tooltip  string
	Name, Detail, Figures string
	Warning               string
	Watermark, HeldBy     string
}

type arrow struct {
	Path string
	// Uses says that the arrow joins a store to its processor, so no records flow along it.
	Uses bool
}

func newDiagram(app admin.Application) diagram {
	d := diagram{BoxHeight: stoppedHeight}
	if app.Running {
		d.BoxHeight = runningHeight
	}
	var edges []edge
	for _, step := range app.Steps {
		for i, from := range slices.Concat(step.Inputs, step.Uses) {
			edges = append(edges, edge{from: from, to: step.ID})
			d.Arrows = append(d.Arrows, arrow{Uses: i >= len(step.Inputs)})
		}
	}
	g := layOutGraph(len(app.Steps), edges, boxWidth, boxGap)
	d.Width = int(g.width)
	d.Height = len(g.rows)*(d.BoxHeight+rowGap) - rowGap + 2*diagramMargin
	for id, v := range g.boxes {
		b := newBox(app, app.Steps[id])
		b.X = int(v.x) - boxWidth/2
		b.Y = d.topOf(v)
		d.Boxes = append(d.Boxes, b)
	}
	for i, path := range g.paths {
		d.Arrows[i].Path = d.svgPath(path)
	}
	return d
}

func (d *diagram) topOf(v *vertex) int { return diagramMargin + v.row*(d.BoxHeight+rowGap) }

// svgPath draws an edge as one curve for each gap between rows. The last curve ends
// upright, where the arrowhead begins.
func (d *diagram) svgPath(path []*vertex) string {
	var commands strings.Builder
	x := attachment(path[0], path[1], path[0].below)
	fmt.Fprintf(&commands, "M%d %d", x, d.topOf(path[0])+d.BoxHeight)
	for i, v := range path[1:] {
		endX := attachment(v, path[i], v.above)
		endY := d.topOf(v) - arrowhead
		middleY := endY - (rowGap-arrowhead)/2
		fmt.Fprintf(&commands, "C%d %d %d %d %d %d", x, middleY, endX, middleY, endX, endY)
		if v.width == 0 {
			fmt.Fprintf(&commands, "V%d", d.topOf(v)+d.BoxHeight)
		}
		x = endX
	}
	return commands.String()
}

// attachment returns where the edge to other touches v. The edges to all the neighbours
// on that side are spaced evenly.
func attachment(v, other *vertex, neighbours []*vertex) int {
	rank := 1
	for _, n := range neighbours {
		if n.x < other.x {
			rank++
		}
	}
	share := float64(rank) / float64(len(neighbours)+1)
	return int(v.x + v.width*(share-0.5))
}

func newBox(app admin.Application, step admin.Step) box {
	b := box{Class: "step", Name: step.Name, Detail: fmt.Sprintf("step %d", step.ID)}
	if topic := step.Source + step.Sink; topic != "" {
		b.Class = "topic"
		b.Link = link("records", "topic", topic)
	}
	if step.Source != "" {
		b.Detail = "lag " + formatCount(step.Lag)
	}
	if i := slices.IndexFunc(app.Stores, func(s admin.Store) bool { return s.Name == step.Store }); i >= 0 {
		b.Class = "store"
		b.Link = ""
		if app.Stores[i].Readable {
			b.Link = link("table", "app", app.Name, "name", step.Store)
		}
		if !strings.HasSuffix(step.Name, " "+step.Store) {
			b.Detail = step.Store
		}
	}
	if c := step.Counters; c != nil {
		b.Figures = fmt.Sprintf("in %s · out %s", abbreviate(float64(c.In)), abbreviate(float64(c.Out)))
		switch {
		case c.Failed > 0:
			b.Warning = abbreviate(float64(c.Failed)) + " failed"
		case c.Late > 0:
			b.Warning = abbreviate(float64(c.Late)) + " late"
		case c.Overtaken > 0:
			b.Warning = abbreviate(float64(c.Overtaken)) + " overtaken"
		case c.Dropped > 0:
			b.Warning = abbreviate(float64(c.Dropped)) + " dropped"
		}
		b.Watermark, b.HeldBy = watermarkLines(c)
	}
	b.Tooltip = render.Safe(b.Name + ", " + b.Detail)
	b.Name = fitInBox(b.Name)
	b.Detail = fitInBox(b.Detail)
	return b
}

// watermarkLines returns nothing for a step that no partition feeds.
func watermarkLines(s *streams.StepStats) (watermark, heldBy string) {
	if s.HeldByTopic == "" {
		return "", ""
	}
	watermark = "no watermark yet"
	if !s.Watermark.IsZero() {
		watermark = "watermark " + s.Watermark.Format(time.DateTime)
	}
	partition := fmt.Sprintf("/%d", s.HeldByPartition)
	return watermark, shorten("held by "+s.HeldByTopic, boxLineRunes-len(partition)) + partition
}

// fitInBox shortens a line to a box's width, which SVG does not do by itself.
func fitInBox(line string) string { return shorten(line, boxLineRunes) }

func shorten(line string, maxRunes int) string {
	runes := []rune(render.Safe(line))
	if len(runes) > maxRunes {
		runes = append(runes[:maxRunes-1], '…')
	}
	return string(runes)
}
