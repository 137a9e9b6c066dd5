package console

import (
	"cmp"
	"slices"
)

// A graph is a directed graph that is laid out in rows from the top down, by Sugiyama's
// method: every edge points down, and bends around the boxes between its ends.
//
// Graphviz would do this too, but its Go ports bring cgo or a WebAssembly runtime into
// every program that mounts the console.
type graph struct {
	boxes []*vertex
	paths [][]*vertex // the vertices that each edge passes
	rows  [][]*vertex // each from left to right
	width float64
}

// A vertex is a box, or the point where an edge crosses a row. Such a point has no width.
type vertex struct {
	row          int
	x, width     float64 // x is the position of its middle
	above, below []*vertex
}

// An edge leads from a box to one with a larger number.
type edge struct{ from, to int }

// layOutGraph places boxes of one width, with at least gap between neighbours.
func layOutGraph(boxes int, edges []edge, boxWidth, gap float64) graph {
	var g graph
	for _, row := range assignRows(boxes, edges) {
		g.boxes = append(g.boxes, g.addVertex(row, boxWidth))
	}
	for _, e := range edges {
		g.paths = append(g.paths, g.connect(g.boxes[e.from], g.boxes[e.to]))
	}
	g.straighten(gap)
	g.alignLeft(gap / 2)
	return g
}

// assignRows puts each box below all of its inputs. A box without inputs goes just above
// the highest box that it feeds.
func assignRows(boxes int, edges []edge) []int {
	rows := make([]int, boxes)
	hasInput := make([]bool, boxes)
	byTarget := func(a, b edge) int { return cmp.Compare(a.to, b.to) }
	for _, e := range slices.SortedFunc(slices.Values(edges), byTarget) {
		rows[e.to] = max(rows[e.to], rows[e.from]+1)
		hasInput[e.to] = true
	}
	moved := make([]bool, boxes)
	for _, e := range edges {
		if !hasInput[e.from] && (!moved[e.from] || rows[e.to] <= rows[e.from]) {
			rows[e.from] = rows[e.to] - 1
			moved[e.from] = true
		}
	}
	return rows
}

func (g *graph) addVertex(row int, width float64) *vertex {
	for len(g.rows) <= row {
		g.rows = append(g.rows, nil)
	}
	v := &vertex{row: row, width: width}
	g.rows[row] = append(g.rows[row], v)
	return v
}

// connect returns the path of an edge, which gets a vertex in each row that it crosses.
func (g *graph) connect(from, to *vertex) []*vertex {
	path := []*vertex{from}
	for row := from.row + 1; row < to.row; row++ {
		path = append(path, g.addVertex(row, 0))
	}
	path = append(path, to)
	for i, lower := range path[1:] {
		upper := path[i]
		upper.below = append(upper.below, lower)
		lower.above = append(lower.above, upper)
	}
	return path
}

// straighten sweeps down and up, and moves each vertex towards its neighbours in the row
// that the sweep came from. That uncrosses the edges and makes them more upright.
func (g *graph) straighten(gap float64) {
	const sweeps = 9 // odd, so that the last one centres boxes under their inputs
	for _, row := range g.rows {
		separate(row, gap)
	}
	for sweep := range sweeps {
		upward := sweep%2 == 1
		rows := slices.All(g.rows)
		if upward {
			rows = slices.Backward(g.rows)
		}
		for _, row := range rows {
			for _, v := range row {
				v.centre(upward)
			}
			separate(row, gap)
		}
	}
}

// centre moves v to the mean of its neighbours on one side, or on the other if that has none.
func (v *vertex) centre(preferBelow bool) {
	neighbours := v.above
	if len(v.above) == 0 || preferBelow && len(v.below) > 0 {
		neighbours = v.below
	}
	if len(neighbours) == 0 {
		return
	}
	v.x = 0
	for _, n := range neighbours {
		v.x += n.x / float64(len(neighbours))
	}
}

// alignLeft moves the graph so that it begins at margin, and measures its width.
func (g *graph) alignLeft(margin float64) {
	all := slices.Concat(g.rows...)
	if len(all) == 0 {
		return
	}
	left := all[0].x
	for _, v := range all {
		left = min(left, v.x-v.width/2)
	}
	for _, v := range all {
		v.x += margin - left
		g.width = max(g.width, v.x+v.width/2+margin)
	}
}

// separate sorts a row, and moves overlapping vertices apart by as little as it can.
// Vertices that touch form a cluster, which moves as one to the mean of their positions.
func separate(row []*vertex, gap float64) {
	slices.SortStableFunc(row, func(a, b *vertex) int { return cmp.Compare(a.x, b.x) })
	type cluster struct {
		shift float64 // from where its vertices would be if the whole row were packed tight
		size  int
	}
	var clusters []cluster
	packed := make([]float64, len(row))
	left := 0.0
	for i, v := range row {
		packed[i] = left + v.width/2
		left += v.width + gap
		c := cluster{shift: v.x - packed[i], size: 1}
		for len(clusters) > 0 && clusters[len(clusters)-1].shift > c.shift {
			previous := clusters[len(clusters)-1]
			clusters = clusters[:len(clusters)-1]
			total := previous.shift*float64(previous.size) + c.shift*float64(c.size)
			c.size += previous.size
			c.shift = total / float64(c.size)
		}
		clusters = append(clusters, c)
	}
	i := 0
	for _, c := range clusters {
		for range c.size {
			row[i].x = packed[i] + c.shift
			i++
		}
	}
}
