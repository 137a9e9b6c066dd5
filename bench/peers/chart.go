package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's columns and spacing, in pixels.
const (
	chartWidth          = 960
	margin              = 20
	againstX            = 250
	plotLeft, plotRight = 400, 720
	ratioX, targetX     = 832, chartWidth - margin
	headHeight          = 84
	lineHeight          = 22
)

// The chart paints its own background, so it is legible whichever scheme the page has.
// Blue and orange stay apart for the colour-blind.
const chartStyle = `<style>
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.page { fill: #ffffff; stroke: #d1d9e0 } .grid { stroke: #e4e8ec } .even { stroke: #818b98 }
.title { font-size: 17px } .title, .head { font-weight: 600 } .note { fill: #59636e }
.met { fill: #1f6fd0 } .short { fill: #c9500a } .target { fill: #1f2328 }
@media (prefers-color-scheme: dark) {
text, .target { fill: #f0f6fc } .page { fill: #0d1117; stroke: #3d444d } .grid { stroke: #262c36 }
.note { fill: #9198a1 } .met { fill: #4493f8 } .short { fill: #f0883e }
}
</style>
`

// A canvas is a chart being drawn, from the top down, on a logarithmic axis.
type canvas struct {
	strings.Builder
	y               float64
	lowest, highest float64 // the powers of ten at the ends of the axis
}

// chart draws each ratio that has a target as a bar from 1×, with a mark at the target.
func chart(comparisons []comparison, machine string) string {
	c := &canvas{y: headHeight, lowest: -1, highest: 1}
	var higher, lower []comparison
	for _, r := range comparisons {
		if r.peer == "" || !r.judged() {
			continue
		}
		c.lowest = min(c.lowest, math.Floor(math.Log10(min(r.score(), r.target.value))))
		c.highest = max(c.highest, math.Ceil(math.Log10(max(r.score(), r.target.value))))
		if r.target.atMost {
			lower = append(lower, r)
		} else {
			higher = append(higher, r)
		}
	}
	c.heading(machine)
	c.section("Speed: higher is better", higher)
	c.section("Delay: lower is better", lower)
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]g" viewBox="0 0 %[1]d %[2]g" role="img">
<title>Streambed's measured ratios and their targets</title>
%[3]s<rect class="page" x="0.5" y="0.5" width="%[4]d" height="%[5]g" rx="6"/>
%[6]s</svg>
`, chartWidth, c.y, chartStyle, chartWidth-1, c.y-1, c.String())
}

func (c *canvas) heading(machine string) {
	c.text(margin, 32, "start", "title", "Streambed beside its peers")
	c.text(margin, 52, "start", "note", machine)
	c.box(650, 28, 14, 12, "met")
	c.text(670, 32, "start", "", "met")
	c.box(718, 28, 14, 12, "short")
	c.text(738, 32, "start", "", "not met")
	c.box(816, 28, 2.5, 18, "target")
	c.text(826, 32, "start", "", "target")
}

func (c *canvas) section(title string, comparisons []comparison) {
	if len(comparisons) == 0 {
		return
	}
	c.text(margin, c.y, "start", "head", title)
	c.text(againstX, c.y, "start", "head", "Against")
	c.text(ratioX, c.y, "end", "head", "Ratio")
	c.text(targetX, c.y, "end", "head", "Target")
	top := c.y + 7
	bottom := c.y + 7 + float64(len(comparisons)*lineHeight)
	for power := c.lowest; power <= c.highest; power++ {
		ratio := math.Pow(10, power)
		class := "grid"
		if power == 0 {
			class = "even"
		}
		c.text(c.x(ratio), c.y, "middle", "note", rounded(ratio)+"×")
		c.rule(c.x(ratio), top, c.x(ratio), bottom, class)
	}
	for i, r := range comparisons {
		c.y += lineHeight
		if i == 0 || r.work != comparisons[i-1].work {
			c.rule(margin, c.y-15, targetX, c.y-15, "grid")
			c.text(margin, c.y, "start", "", r.work)
		}
		c.bar(r)
	}
	c.y += 1.5 * lineHeight
}

func (c *canvas) bar(r comparison) {
	class := "short"
	if r.met() {
		class = "met"
	}
	even := c.x(1)
	end := c.x(r.score())
	c.text(againstX, c.y, "start", "note", r.against)
	c.box(min(even, end), c.y-4, max(math.Abs(end-even), 2), 12, class)
	c.box(c.x(r.target.value)-1.25, c.y-4, 2.5, 18, "target")
	c.text(ratioX, c.y, "end", "head "+class, r.ratioText())
	c.text(targetX, c.y, "end", "note", r.targetText())
}

func (c *canvas) x(ratio float64) float64 {
	return plotLeft + (plotRight-plotLeft)*(math.Log10(ratio)-c.lowest)/(c.highest-c.lowest)
}

func (c *canvas) text(x, y float64, anchor, class, s string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%.1f" text-anchor=%q class=%q>%s</text>`+"\n", x, y, anchor, class, html.EscapeString(s))
}

func (c *canvas) box(left, middle, width, height float64, class string) {
	fmt.Fprintf(c, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" class=%q/>`+"\n", left, middle-height/2, width, height, class)
}

func (c *canvas) rule(x1, y1, x2, y2 float64, class string) {
	fmt.Fprintf(c, `<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" class=%q/>`+"\n", x1, y1, x2, y2, class)
}
