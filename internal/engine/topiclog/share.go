package topiclog

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// shareBytes is about what a commit stores for a share.
const shareBytes = 160

// A share is the offsets that an open transaction has in one partition. They are ranges, between
// which others have written. Only the latest range is in memory, and is stored with the share. Each
// earlier one has a key of its own, which is the share's and a number.
type share struct {
	Hold
	partition *partitionLog
	latest    offsetRange
	earlier   int64 // how many ranges come before latest
	offsets   int64 // in all of its ranges
}

func (s *share) key() []byte {
	return binary.BigEndian.AppendUint64(keyspace.Shares.Partition(s.partition.topic.id, s.partition.index), s.transaction)
}

func (s *share) rangeKey(n int64) []byte { return binary.BigEndian.AppendUint64(s.key(), uint64(n)) }

// extend adds offsets that follow all that the share has.
func (s *share) extend(w *store.Writer, offsets offsetRange) {
	if s.latest.to != offsets.from {
		w.Set(s.rangeKey(s.earlier), s.latest.encode())
		s.earlier++
		s.latest.from = offsets.from
	}
	s.latest.to = offsets.to
	s.offsets += offsets.to - offsets.from
	w.Set(s.key(), s.encode())
}

func (s *share) delete(w *store.Writer) {
	if s.earlier > maxPointDeletes {
		w.DeletePrefix(s.key())
		return
	}
	w.Delete(s.key())
	for n := range s.earlier {
		w.Delete(s.rangeKey(n))
	}
}

// rangeAt returns the share's nth range. The last is number s.earlier.
func (s *share) rangeAt(src store.Source, n int64) (offsetRange, error) {
	if n == s.earlier {
		return s.latest, nil
	}
	value, _, err := store.Get(src, s.rangeKey(n))
	if err != nil {
		return offsetRange{}, err
	}
	offsets, ok := decodeRange(&varints{rest: value})
	if !ok {
		return offsetRange{}, s.partition.damagedShares()
	}
	return offsets, nil
}

func (p *partitionLog) damagedShares() error {
	return errs.New(errs.Corrupt, "%s: the offsets of its open transactions are damaged; %s", p, store.WayOut)
}

func (s offsetRange) encode() []byte {
	return binary.AppendVarint(binary.AppendVarint(make([]byte, 0, 64), s.from), s.to)
}

func decodeRange(in *varints) (_ offsetRange, ok bool) {
	offsets := offsetRange{in.signed(), in.signed()}
	return offsets, !in.failed && 0 <= offsets.from && offsets.from < offsets.to
}

// encode begins with the latest range, so that every value of the key space begins with a range.
func (s *share) encode() []byte {
	value := s.latest.encode()
	for _, number := range [...]int64{s.earlier, s.offsets, s.first, s.Arrival} {
		value = binary.AppendVarint(value, number)
	}
	value = binary.AppendUvarint(appendSeq(value, s.After), s.Timeline)
	if s.aborting {
		return append(value, 1)
	}
	return append(value, 0)
}

func decodeShare(value []byte) (s share, ok bool) {
	in := varints{rest: value}
	s.latest, ok = decodeRange(&in)
	for _, number := range [...]*int64{&s.earlier, &s.offsets, &s.first, &s.Arrival} {
		*number = in.signed()
	}
	s.After = in.seq()
	s.Timeline = in.unsigned()
	s.aborting = in.unsigned() != 0
	fits := 0 <= s.first && s.first <= s.latest.from && 0 <= s.earlier && s.earlier < s.offsets
	return s, ok && fits && !in.failed && len(in.rest) == 0
}

// loadShares opens the stored transactions, once the partitions are loaded.
func (l *Log) loadShares(src store.Source) error {
	found := map[*partitionLog]int64{}
	err := store.ScanPrefix(src, keyspace.Shares.Key(), func(key, value []byte) error {
		id, index, rest, ok := keyspace.SplitPartition(key)
		t := l.byID[id]
		if !ok || t == nil || index >= len(t.accepted.partitions) {
			return errs.New(errs.Corrupt, "transaction %x belongs to no partition; %s", key[1:], store.WayOut)
		}
		if len(rest) == 16 { // an earlier range
			return nil
		}
		p := t.accepted.partitions[index]
		s, ok := decodeShare(value)
		if !ok || len(rest) != 8 || s.latest.to > p.accepted.End {
			return p.damagedShares()
		}
		s.partition = p
		s.transaction = binary.BigEndian.Uint64(rest)
		tx := l.transaction(s.transaction)
		tx.shares[p] = &s
		tx.aborting = tx.aborting || s.aborting
		p.accepted.holds = append(p.accepted.holds, s.Hold)
		found[p] += s.offsets
		return nil
	})
	if err != nil {
		return err
	}
	for _, t := range l.byID {
		for _, p := range t.accepted.partitions {
			if found[p] != p.accepted.openOffsets {
				return p.damagedShares()
			}
			slices.SortFunc(p.accepted.holds, func(a, b Hold) int { return cmp.Compare(a.first, b.first) })
			p.visible.holds = p.accepted.holds
			p.noteHolds()
		}
	}
	return nil
}

// verify checks that the share's ranges are all there, and in order.
func (s *share) verify(src store.Source) error {
	next, offsets := s.first, int64(0)
	for n := int64(0); n <= s.earlier; n++ {
		r, err := s.rangeAt(src, n)
		if err != nil {
			return err
		}
		if r.from < next {
			return s.partition.damagedShares()
		}
		next = r.to
		offsets += r.to - r.from
	}
	if offsets != s.offsets {
		return s.partition.damagedShares()
	}
	return nil
}
