package mirror

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/kafka/internal/settings"
	"github.com/streambed/streambed/log"
)

// A history says which of its source's histories a copy is of. A source that has lost records
// gives out their offsets again, and compaction may then remove every record by which that
// would show. So each fetch has the source check the history. It is stored with the copy's
// records, as big-endian numbers.
type history struct {
	Seq   log.Seq // in a Streambed, of the copy's last offset
	Epoch int32   // in Kafka, that of the leader who wrote the copy's last offset, or noEpoch
}

const noEpoch = -1

func (f *follower) historyKey() []byte { return append(f.deletionStateKey(), 'h') }

func (p *pull) loadHistory(f *follower) error {
	f.history = history{Epoch: noEpoch}
	_, err := p.load(f, f.historyKey(), &f.history)
	return err
}

// load leaves state, which has a fixed size, alone if nothing is stored under key.
func (p *pull) load(f *follower, key []byte, state any) (found bool, _ error) {
	value, found, err := p.DB.Store().Get(key)
	if !found {
		return false, err
	}
	if n, err := binary.Decode(value, binary.BigEndian, state); err != nil || n != len(value) {
		return true, errs.New(errs.Corrupt, "%s/%d: the mirror's progress is damaged; to mirror it afresh, delete the topic here",
			f.topic.Name(), f.partition)
	}
	return true, nil
}

// save returns the op that stores what load loads.
func (f *follower) save(key []byte, state any) store.Op {
	value, _ := binary.Append(nil, binary.BigEndian, state) // it has a fixed size
	return store.Funcs{
		OnCheck: func(*store.Writer) error { return f.topic.Err() },
		OnApply: func(w *store.Writer) { w.Set(key, value) },
	}
}

// addTo asks the source to check h.
func (h history) addTo(p *kmsg.FetchRequestTopicPartition) {
	p.LastFetchedEpoch = h.Epoch
	p.UnknownTags.Set(settings.HistoryTag, []byte(h.Seq.String()))
}

// checkHistory returns the source's verdict.
func (f *follower) checkHistory(answer *kmsg.FetchResponseTopicPartition) error {
	field, _ := settings.Field(&answer.UnknownTags, settings.HistoryTag)
	// Kafka says that the offset is out of range if it has not come to the epoch.
	unknownEpoch := answer.ErrorCode == kerr.OffsetOutOfRange.Code && f.source.epochs[f.partition] < f.history.Epoch
	if string(field) == settings.HistoryLost || answer.DivergingEpoch.EndOffset >= 0 || unknownEpoch {
		return f.diverged("it has lost records before offset %d", f.next)
	}
	return nil
}

// after returns the history of a copy that has taken an answer, and so moved between two offsets.
func (h history) after(answer *kmsg.FetchResponseTopicPartition, from, next int64) (history, error) {
	if field, fromStreambed := settings.Field(&answer.UnknownTags, settings.HistoryTag); fromStreambed {
		err := h.Seq.UnmarshalText(field)
		return h, err
	}
	if next > from {
		h.Epoch = noEpoch
	}
	for b, rest, err := batch.Cut(answer.RecordBatches); err == nil; b, rest, err = batch.Cut(rest) {
		if b.LastOffset()+1 == next {
			h.Epoch = b.LeaderEpoch()
		}
	}
	return h, nil
}

// compareLast looks for the copy's last record in an answer, and copies nothing.
func (f *follower) compareLast(answer *kmsg.FetchResponseTopicPartition, d kgo.Decompressor) error {
	records, next, err := f.decode(answer, d)
	if err != nil {
		return err
	}
	if len(records) > 0 && records[0].Offset == f.last.Offset {
		if record := entryOf(records[0], nil); fingerprint(&record) != fingerprint(&f.last.Entry) {
			return f.diverged("the record at offset %d is another", record.Offset)
		}
	}
	if next > f.last.Offset {
		f.last = nil
		f.next = f.end.Load()
	}
	return nil
}
