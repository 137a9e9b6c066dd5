package work

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// What follows group.WorkPrefix in a key.
const (
	partBlock    = 'b' // a block's first offset follows, and the value is the block
	partEntry    = 'e' // an offset follows, and the value is a retry
	partPosition = 'p' // the offset of the first record that has not been taken
	partRedriven = 'r' // the offset before which dead letters have been redriven
)

// atOnce is the time of what need not wait, and never that of what has no time.
const (
	atOnce = math.MinInt64
	never  = math.MaxInt64
)

// A retry is what an entry says of its record. It is stored as two varints, or as nothing
// for a record that has yet to fail.
type retry struct {
	failures int64
	due      int64 // in Unix microseconds
}

var untried = retry{due: atOnce}

func (r retry) appendTo(value []byte) []byte {
	if r == untried {
		return value
	}
	return binary.AppendVarint(binary.AppendVarint(value, r.failures), r.due)
}

func decodeRetry(value []byte) (r retry, ok bool) {
	if len(value) == 0 {
		return untried, true
	}
	failures, n := binary.Varint(value)
	if n <= 0 || failures < 0 || failures > math.MaxInt32 {
		return r, false
	}
	due, m := binary.Varint(value[n:])
	return retry{failures, due}, m > 0 && n+m == len(value)
}

// An entry stands for a record that has been taken and not acknowledged.
type entry struct {
	offset int64
	retry
	// inBlock says that it is stored as a bit of a block, and has no key of its own.
	inBlock bool
}

// blockOffsets is how many offsets a block covers.
const blockOffsets = 512

// A block has a bit for each entry whose record went straight to the spill, so that a long queue costs
// few writes. Only the dispatcher writes blocks. It gives an entry a key before the pool gets its record.
type block [blockOffsets / 8]byte

func (b *block) has(offset int64) bool { return b[offset%blockOffsets/8]&(1<<(offset%8)) != 0 }
func (b *block) add(offset int64)      { b[offset%blockOffsets/8] |= 1 << (offset % 8) }
func (b *block) remove(offset int64)   { b[offset%blockOffsets/8] &^= 1 << (offset % 8) }

func blockStart(offset int64) int64 { return offset - offset%blockOffsets }

// A ledger is what a group has stored in one partition.
type ledger struct {
	store  store.Source
	group  string
	topic  *topiclog.Topic
	index  int
	prefix []byte
}

func newLedger(s store.Source, name string, t *topiclog.Topic, index int) ledger {
	return ledger{store: s, group: name, topic: t, index: index, prefix: slices.Clip(group.WorkPrefix(t.ID(), index, name))}
}

func (l *ledger) key(part byte) []byte {
	return append(append(make([]byte, 0, len(l.prefix)+9), l.prefix...), part)
}

func (l *ledger) entryKey(offset int64) []byte {
	return binary.BigEndian.AppendUint64(l.key(partEntry), uint64(offset))
}

func (l *ledger) blockKey(start int64) []byte {
	return binary.BigEndian.AppendUint64(l.key(partBlock), uint64(start))
}

// block returns the block that begins at an offset. One that is not stored is empty.
func (l *ledger) block(start int64) (*block, error) {
	value, found, err := store.Get(l.store, l.blockKey(start))
	switch {
	case !found:
		return &block{}, err
	case len(value) != len(block{}):
		return nil, l.damaged()
	}
	return (*block)(value), nil
}

func (l *ledger) damaged() error {
	return errs.New(errs.Corrupt, "%s/%d: the progress of work group %s is damaged; set it anew with DB.ResetGroup",
		l.topic.Name(), l.index, l.group)
}

// offset returns the offset that is stored in a part, or zero.
func (l *ledger) offset(part byte) (int64, error) {
	value, found, err := store.Get(l.store, l.key(part))
	if !found {
		return 0, err
	}
	offset, ok := decodeOffset(value)
	if !ok {
		return 0, l.damaged()
	}
	return offset, nil
}

func decodeOffset(encoded []byte) (offset int64, ok bool) {
	if len(encoded) != 8 || encoded[0] > math.MaxInt8 {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(encoded)), true
}

func (l *ledger) setOffset(w *store.Writer, part byte, offset int64) {
	w.Set(l.key(part), binary.BigEndian.AppendUint64(nil, uint64(offset)))
}

// errEnough ends a scan of a ledger early, without an error.
var errEnough = errors.New("the scan has seen enough")

// scan visits the entries in a range of offsets, in order, until visit returns an error.
func (l *ledger) scan(from, to int64, visit func(entry) error) error {
	if from >= to {
		return nil
	}
	err := store.Scan(l.store, l.blockKey(blockStart(from)), l.blockKey(to), func(key, value []byte) error {
		if len(key) != len(l.prefix)+9 || len(value) != len(block{}) {
			return l.damaged()
		}
		start := int64(binary.BigEndian.Uint64(key[len(key)-8:]))
		end := min(start+blockOffsets, to)
		err := l.scanWithBlock(from, end, (*block)(value), max(from, start), visit)
		from = end
		return err
	})
	if err == nil {
		err = l.scanKeys(from, to, visit)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// scanWithBlock is scanKeys with the entries of a block merged in, from the offset next on.
func (l *ledger) scanWithBlock(from, to int64, b *block, next int64, visit func(entry) error) error {
	visitBefore := func(end int64) (err error) {
		for ; next < end && err == nil; next++ {
			if b.has(next) {
				err = visit(entry{offset: next, retry: untried, inBlock: true})
			}
		}
		return err
	}
	err := l.scanKeys(from, to, func(e entry) error {
		if err := visitBefore(e.offset); err != nil {
			return err
		}
		return visit(e)
	})
	if err != nil {
		return err
	}
	return visitBefore(to)
}

// scanKeys visits the entries in a range that have keys of their own.
func (l *ledger) scanKeys(from, to int64, visit func(entry) error) error {
	if from >= to {
		return nil
	}
	return store.Scan(l.store, l.entryKey(from), l.entryKey(to), func(key, value []byte) error {
		offset := key[len(l.prefix)+1:]
		r, ok := decodeRetry(value)
		if !ok || len(offset) != 8 {
			return l.damaged()
		}
		return visit(entry{offset: int64(binary.BigEndian.Uint64(offset)), retry: r})
	})
}

// StoredOffset returns the offset in a position or in a mark of redriven letters, given what follows
// the partition in its key. No new record may get an earlier offset.
func StoredOffset(rest, value []byte) (offset int64, ok bool) {
	if len(rest) == 0 || len(rest) != int(rest[0])+2 || len(value) != 8 {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(value)), true
}
