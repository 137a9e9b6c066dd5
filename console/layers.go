package console

import (
	"cmp"
	"slices"
)

// A vertex is a place in a layered drawing: a box, or a bend of an edge that passes a layer.
type vertex struct {
	layer        int
	x, width     float64 // x is of its middle
	above, below []*vertex
}

// An edge leads from a box to one with a larger number.
type edge struct{ from, to int }

// A layering is a graph drawn from the top down, in Sugiyama's way: every edge
// points down and bends around the boxes between its ends.
type layering struct {
	boxes  []*vertex
	paths  [][]*vertex // by edge
	layers [][]*vertex // each from left to right
	width  float64
}

func layOut(boxes int, edges []edge, boxWidth, gap float64) layering {
	var g layering
	add := func(layer int, width float64) *vertex {
		for len(g.layers) <= layer {
			g.layers = append(g.layers, nil)
		}
		v := &vertex{layer: layer, width: width}
		g.layers[layer] = append(g.layers[layer], v)
		return v
	}
	for _, layer := range assignLayers(boxes, edges) {
		g.boxes = append(g.boxes, add(layer, boxWidth))
	}
	for _, e := range edges {
		path := []*vertex{g.boxes[e.from]}
		end := g.boxes[e.to]
		for last := path[0]; last != end; last = path[len(path)-1] {
			next := end
			if last.layer+1 < end.layer {
				next = add(last.layer+1, 0)
			}
			last.below, next.above, path = append(last.below, next), append(next.above, last), append(path, next)
		}
		g.paths = append(g.paths, path)
	}
	g.arrange(gap)
	return g
}

// assignLayers puts each box below all that feed it, and one that nothing feeds just
// above the first that it feeds.
func assignLayers(boxes int, edges []edge) []int {
	layers := make([]int, boxes)
	fed := make([]bool, boxes)
	for _, e := range slices.SortedFunc(slices.Values(edges), func(a, b edge) int { return cmp.Compare(a.to, b.to) }) {
		layers[e.to] = max(layers[e.to], layers[e.from]+1)
		fed[e.to] = true
	}
	lowered := make([]bool, boxes)
	for _, e := range edges {
		if !fed[e.from] && (!lowered[e.from] || layers[e.to] <= layers[e.from]) {
			layers[e.from] = layers[e.to] - 1
			lowered[e.from] = true
		}
	}
	return layers
}

// arrange sweeps down and up, moving each vertex towards the mean of its neighbours
// in the layer before. That uncrosses edges and straightens them.
func (g *layering) arrange(gap float64) {
	const sweeps = 9 // odd, so that the last one centres boxes under what feeds them
	for _, layer := range g.layers {
		spread(layer, gap)
	}
	for sweep := range sweeps {
		for i := range g.layers {
			if sweep%2 == 1 {
				i = len(g.layers) - 1 - i
			}
			for _, v := range g.layers[i] {
				near, far := v.above, v.below
				if sweep%2 == 1 {
					near, far = far, near
				}
				if len(near) == 0 {
					near = far
				}
				if len(near) > 0 {
					v.x = 0
					for _, n := range near {
						v.x += n.x / float64(len(near))
					}
				}
			}
			spread(g.layers[i], gap)
		}
	}
	all := slices.Concat(g.layers...)
	if len(all) == 0 {
		return
	}
	left := all[0].x
	for _, v := range all {
		left = min(left, v.x-v.width/2)
	}
	for _, v := range all {
		v.x += gap/2 - left
		g.width = max(g.width, v.x+v.width/2+gap/2)
	}
}

// spread sorts a layer and parts the vertices that overlap, moving them as little as
// it can: those that touch become a run, which sits at the mean of their wishes.
func spread(layer []*vertex, gap float64) {
	slices.SortStableFunc(layer, func(a, b *vertex) int { return cmp.Compare(a.x, b.x) })
	type run struct{ shift, size float64 }
	var runs []run
	packed, edge := make([]float64, len(layer)), 0.0
	for i, v := range layer {
		packed[i] = edge + v.width/2
		edge = edge + v.width + gap
		r := run{v.x - packed[i], 1}
		for len(runs) > 0 && runs[len(runs)-1].shift > r.shift {
			last := runs[len(runs)-1]
			r = run{(last.shift*last.size + r.shift*r.size) / (last.size + r.size), last.size + r.size}
			runs = runs[:len(runs)-1]
		}
		runs = append(runs, r)
	}
	i := 0
	for _, r := range runs {
		for range int(r.size) {
			layer[i].x = packed[i] + r.shift
			i++
		}
	}
}
