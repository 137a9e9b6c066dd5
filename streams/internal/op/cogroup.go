package op

import "github.com/streambed/streambed/streams/internal/flow"

// CogroupWindows has a step merge its inputs for the windowed aggregation that reads it. Each input
// has a folder, which the aggregation takes up for that input's records.
func CogroupWindows(step *flow.Step, aggregation *Table, folders []*Folder) {
	w := aggregation.windows
	for i, in := range step.Inputs {
		step.Read(in, flow.Updated, func(e *flow.Event) {
			w.folder = folders[i]
			step.Emit(flow.Updated, e)
		})
	}
}
