package state

// PrefetchRows is how many rows are fetched together. They fit in the processor's nearest cache.
const PrefetchRows = 64

// A Prefetcher reads a little of what an operator keeps for each of these rows. Its result only keeps
// the compiler from leaving the reads out.
type Prefetcher func(rows []RowID) (sum uint32)

// OnPrefetch has Prefetch call p.
func (r *Rows) OnPrefetch(p Prefetcher) { r.prefetchers = append(r.prefetchers, p) }

// Prefetch makes it quicker to use the keys that have the first PrefetchRows of these hashes. It reads their
// memory in short loops, whose reads do not wait for each other as those of look-ups would.
func (r *Rows) Prefetch(hashes []uint32) {
	const fewCells = 512 // which are in the processor's cache anyway
	if r.cells.len() <= fewCells {
		return
	}
	r.guessed = r.cells.guess(r.guessed[:0], hashes[:min(len(hashes), PrefetchRows)])
	var flags cellFlags
	for _, id := range r.guessed {
		flags |= r.cells.at(id).flags
	}
	r.prefetched = uint32(flags)
	if flags&(decoded|large) != 0 {
		r.prefetched += r.prefetchValues(r.guessed)
	}
	for _, p := range r.prefetchers {
		r.prefetched += p(r.guessed)
	}
}

// prefetchValues reads what the rows have outside their cells.
func (r *Rows) prefetchValues(rows []RowID) (sum uint32) {
	for _, id := range rows {
		c := r.cells.at(id)
		if key := r.cells.key(c); len(key) > 0 {
			sum += uint32(key[0])
		}
		if c.flags&decoded != 0 {
			sum += uint32(r.codec.Type.Touch(r.values.At(int(id))))
		}
	}
	return sum
}
