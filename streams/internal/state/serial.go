package state

// A Serial is a small number for a row that has changed in this round. No other row of
// the part has it until the flush. Zero stands for no row.
type Serial int32

const (
	// maxSerial keeps a table that is indexed by serials small. They have gaps when the
	// shards' shares are uneven.
	maxSerial = 1 << 22
	// unnumbered marks a changed row that came too late for a serial.
	unnumbered Serial = -1
)

// serialOf returns that of a shard's nth changed row.
func serialOf(nth, shard, shards int) Serial {
	if nth >= maxSerial/shards {
		return unnumbered
	}
	return Serial(nth*shards + shard + 1)
}

// Serial returns the cell's, or zero if it has none.
func (c *Cell[V]) Serial() Serial { return max(c.serial, 0) }

func (c *Cell[V]) dirty() bool { return c.serial != 0 }
