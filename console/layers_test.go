package console

import (
	"math/rand/v2"
	"testing"
)

func TestEdgesPointDownAndNothingOverlaps(t *testing.T) {
	const width, gap, slack = 100, 10, 0.01
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		boxes := random.IntN(25)
		var edges []edge
		for to := 1; to < boxes; to++ {
			for range random.IntN(3) {
				edges = append(edges, edge{random.IntN(to), to})
			}
		}
		g := layOut(boxes, edges, width, gap)
		for i, path := range g.paths {
			if path[0] != g.boxes[edges[i].from] || path[len(path)-1] != g.boxes[edges[i].to] {
				t.Fatalf("seed %d: edge %v has other ends", seed, edges[i])
			}
			for j, v := range path {
				if v.layer != path[0].layer+j {
					t.Fatalf("seed %d: edge %v does not go down a layer at a time", seed, edges[i])
				}
			}
		}
		for _, layer := range g.layers {
			free := 0.0
			for _, v := range layer {
				if v.x-v.width/2 < free-slack || v.x+v.width/2 > g.width {
					t.Fatalf("seed %d: a vertex at %v overlaps another or the border", seed, v.x)
				}
				free = v.x + v.width/2 + gap
			}
		}
	}
}
