package layout

// The kinds of store whose rows sum up a group of records. Settings.Ranks is set in the last four.
const (
	KindSum         Kind = "sum"
	KindMean        Kind = "mean"
	KindDistinct    Kind = "distinct count"
	KindMin         Kind = "minimum"
	KindMax         Kind = "maximum"
	KindMinBy       Kind = "minimum by rank"
	KindMaxBy       Kind = "maximum by rank"
	KindMinWithTies Kind = "minimum with ties up to"
	KindMaxWithTies Kind = "maximum with ties up to"
	KindBottom      Kind = "bottom"
	KindTop         Kind = "top"
)

// OverTable returns one of those kinds for groups of a table's rows, which can leave again.
func (k Kind) OverTable() Kind { return "table " + k }

// The further roles in such a store.
const (
	Operands Role = "operands"      // what is added up, ranked or counted
	Elements Role = "list elements" // of rows that are lists, if the codec of those does not describe them
)

// The further parts of such a store. Its windows use PartLeft and PartRight.
const (
	// PartSummaries has, under the key of a row, what it takes to update that row.
	PartSummaries byte = 16 + iota
	// PartMembers has a group's distinct values, or its rows that rank too low for its result. A key begins with AppendKey
	// of the group's or, if that is a window, of the key inside.
	PartMembers
	// PartSweep is a schedule of the sets in PartMembers whose windows have expired.
	PartSweep
	// PartSetNumber counts those sets.
	PartSetNumber
)
