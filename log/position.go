package log

// A Position is a record's place in its topic. Offsets count from 0 in each
// partition, and are never reused.
type Position struct {
	Partition int
	Offset    int64
}

// A Version identifies one of a key's records. A later record has a larger one,
// but they do not count the key's records. Zero means that the key has none.
type Version int64

// Version returns the version of the record at p.
func (p Position) Version() Version { return Version(p.Offset + 1) }

// Position returns where the record is.
func (r *Record) Position() Position { return Position{Partition: r.Partition, Offset: r.Offset} }
