package watermark

// A minTree keeps the least of its values up to date in logarithmic time. The values are the
// second half of its nodes, and node i is the lesser of nodes 2i and 2i+1.
type minTree []int64

func newMinTree(values int) minTree {
	t := make(minTree, 2*max(values, 1))
	for i := range t {
		t[i] = Never
	}
	return t
}

func (t minTree) get(index int) int64 { return t[len(t)/2+index] }

// set goes all the way to the root, since the processor could not predict where it might stop.
func (t minTree) set(index int, value int64) {
	if t.get(index) == value {
		return
	}
	for node := len(t)/2 + index; node > 0; node /= 2 {
		t[node] = value
		value = min(value, t[node^1])
	}
}

func (t minTree) least() int64 { return t[1] }

// indexOfLeast returns the index of a value that is the least.
func (t minTree) indexOfLeast() int {
	node := 1
	for node < len(t)/2 {
		node *= 2
		if t[node] != t[1] {
			node++
		}
	}
	return node - len(t)/2
}
