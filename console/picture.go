package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/apps"
	"github.com/streambed/streambed/internal/ground/render"
)

// In pixels. The template app.html places a box's text to match.
const (
	boxWidth, boxHeight = 220, 64
	boxGap, layerGap    = 24, 34
	margin              = 4
	lineRunes           = 27
)

// A picture is a topology, ready for SVG.
type picture struct {
	Width, Height int
	Boxes         []box
	Arrows        []arrow
}

type box struct {
	X, Y                  int
	Class, Link, Tip      string
	Name, Detail, Figures string
	Warning               string
}

type arrow struct {
	Path string
	Uses bool // it joins a store to its processor, and no records flow along it
}

func draw(app apps.App) picture {
	var (
		p     picture
		edges []edge
	)
	for id, step := range app.Steps {
		for i, from := range slices.Concat(step.Inputs, step.Uses) {
			if 0 <= from && from < id {
				edges = append(edges, edge{from, id})
				p.Arrows = append(p.Arrows, arrow{Uses: i >= len(step.Inputs)})
			}
		}
	}
	g := layOut(len(app.Steps), edges, boxWidth, boxGap)
	top := func(v *vertex) int { return margin + v.layer*(boxHeight+layerGap) }
	p.Width = int(g.width)
	p.Height = len(g.layers)*(boxHeight+layerGap) - layerGap + 2*margin
	for id, v := range g.boxes {
		b := describe(app, app.Steps[id])
		b.X, b.Y = int(v.x)-boxWidth/2, top(v)
		p.Boxes = append(p.Boxes, b)
	}
	for i, path := range g.paths {
		var d strings.Builder
		x := port(path[0], path[1], path[0].below)
		fmt.Fprintf(&d, "M%d %d", x, top(path[0])+boxHeight)
		for j, v := range path[1:] {
			const head = 7 // the curve ends upright where the arrow's head begins
			next := port(v, path[j], v.above)
			y := top(v) - head
			fmt.Fprintf(&d, "C%d %d %d %[2]d %[3]d %d", x, y-(layerGap-head)/2, next, y)
			x = next
			if v.width == 0 {
				fmt.Fprintf(&d, "V%d", top(v)+boxHeight)
			}
		}
		p.Arrows[i].Path = d.String()
	}
	return p
}

// port returns where on v the edge to other begins or ends, so that several stay apart.
func port(v, other *vertex, all []*vertex) int {
	rank := 1
	for _, n := range all {
		if n.x < other.x {
			rank++
		}
	}
	return int(v.x + v.width*(float64(rank)/float64(len(all)+1)-0.5))
}

func describe(app apps.App, step apps.Step) box {
	b := box{Class: "step", Name: step.Name, Detail: fmt.Sprintf("step %d", step.ID)}
	if topic := step.Source + step.Sink; topic != "" {
		b.Class, b.Link = "topic", link("records", "topic", topic)
	}
	if step.Source != "" {
		b.Detail = "lag " + count(step.Lag)
	}
	if at := slices.IndexFunc(app.Stores, func(s apps.Store) bool { return s.Name == step.Store }); at >= 0 {
		b.Class = "store"
		b.Link = ""
		if app.Stores[at].Readable {
			b.Link = link("table", "app", app.Name, "name", step.Store)
		}
		if !strings.HasSuffix(step.Name, " "+step.Store) {
			b.Detail = step.Store
		}
	}
	if c := step.Counters; c != nil {
		b.Figures = fmt.Sprintf("in %s · out %s", brief(float64(c.In)), brief(float64(c.Out)))
		switch {
		case c.Failed > 0:
			b.Warning = brief(float64(c.Failed)) + " failed"
		case c.Late > 0:
			b.Warning = brief(float64(c.Late)) + " late"
		case c.Dropped > 0:
			b.Warning = brief(float64(c.Dropped)) + " dropped"
		}
	}
	b.Tip, b.Name, b.Detail = render.Safe(b.Name+", "+b.Detail), fit(b.Name), fit(b.Detail)
	return b
}

// fit shortens a line to a box's width, as SVG does not.
func fit(line string) string {
	runes := []rune(render.Safe(line))
	if len(runes) > lineRunes {
		runes = append(runes[:lineRunes-1], '…')
	}
	return string(runes)
}
