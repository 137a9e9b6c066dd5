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
		g := layOutGraph(boxes, edges, width, gap)
		for i, path := range g.paths {
			if path[0] != g.boxes[edges[i].from] || path[len(path)-1] != g.boxes[edges[i].to] {
				t.Fatalf("seed %d: edge %v has other ends", seed, edges[i])
			}
			for j, v := range path {
				if v.row != path[0].row+j {
					t.Fatalf("seed %d: edge %v does not go down a row at a time", seed, edges[i])
				}
			}
		}
		for _, row := range g.rows {
			free := 0.0
			for _, v := range row {
				if v.x-v.width/2 < free-slack || v.x+v.width/2 > g.width {
					t.Fatalf("seed %d: a vertex at %v overlaps another or the border", seed, v.x)
				}
				free = v.x + v.width/2 + gap
			}
		}
	}
}
