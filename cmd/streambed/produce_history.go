package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/streambed/streambed/cmd/streambed/internal/load"
	"github.com/streambed/streambed/internal/doors/command"
)

// A loadMark says how far the load of a file has come. It is the number of a named
// producer's send, so it is committed with the records that it counts, and goes with its
// topic. From the high bits down it has the count of records, so that it only grows;
// whether the last of them ended the file; and a checksum of them all.
//
// The checksum covers records, not the file's bytes. So a file may be mended below the
// mark, grow or be saved in another encoding, but a change to what was loaded is seen.
//
// Marks and their producers' names are stored, so neither may change.
type loadMark int64

const (
	markSumBits = 27
	markEnded   = 1 << markSumBits
)

func (m loadMark) count() int64 { return int64(m) >> (markSumBits + 1) }
func (m loadMark) ended() bool  { return m&markEnded != 0 }

// A loadTally is the running count and checksum of a file's records.
type loadTally struct {
	count   int64
	sum     uint32
	scratch []byte
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (t *loadTally) add(r load.Record) {
	b := binary.AppendVarint(t.scratch[:0], r.Time.UnixMilli())
	b = binary.AppendUvarint(b, uint64(len(r.Value)))
	b = binary.AppendUvarint(b, uint64(len(r.Key)))
	t.scratch = append(b, r.Key...)
	t.sum = crc32.Update(t.sum, castagnoli, t.scratch)
	t.sum = crc32.Update(t.sum, castagnoli, r.Value)
	t.count++
}

func (t *loadTally) mark() loadMark {
	return loadMark(t.count<<(markSumBits+1) | int64(t.sum%markEnded))
}

// matches reports whether the records so far are those that m counts.
func (t *loadTally) matches(m loadMark) bool { return t.mark() == m&^markEnded }

// A prefixSum recognises bytes to which more may have been added.
type prefixSum struct {
	Size uint32 `json:"size"`
	Sum  uint32 `json:"sum"`
}

func sumOf(b []byte) prefixSum {
	return prefixSum{Size: uint32(len(b)), Sum: crc32.Checksum(b, castagnoli)}
}

func (p prefixSum) begins(b []byte) bool {
	return p.Size > 0 && p.Size <= uint32(len(b)) && sumOf(b[:p.Size]) == p
}

// A fileLoad is one load of a file into a topic, which may take several runs.
type fileLoad struct {
	// producer is the name under which its marks are committed, and sent the latest of them, or zero.
	producer string
	sent     loadMark
	// mark is how far it has come: sent, or Start if it has sent nothing.
	mark loadMark
	// storedNumber and storedLoad are the values of its two notes as this command last saw
	// them, or nil. A save fails if another command has changed one.
	storedNumber, storedLoad []byte

	// Path is absolute and has no links. It is nil for a load of format 1, which
	// recorded only a hash of the file's name.
	Path []byte `json:"path"`
	// First is the checksum of the first record, which rules out most other files at once.
	First uint32 `json:"first"`
	// Start counts the records that the topic had before the producer's first send.
	Start loadMark `json:"start,omitempty"`
	// Head is of the file's first bytes, and Options the checksum of how they were read.
	// By them a file that has moved is known even where it gives other records.
	Head    prefixSum `json:"head"`
	Options uint32    `json:"options"`
	// BeforeUnterminated counts the records before the latest one that had no line ending,
	// and Unterminated is of that one's text.
	BeforeUnterminated *loadMark `json:"beforeUnterminated,omitempty"`
	Unterminated       prefixSum `json:"unterminated,omitzero"`
	// Claims is the producer of a load of format 1 that was taken to be of this file.
	Claims string `json:"claims,omitempty"`
}

// The numbers of a topic's producers are stored under their names. A load's producer is
// named loadPrefix and a serial number, and the load is stored beside it, as JSON, under
// that name and fileSuffix. Both are notes: see command.Note.
const (
	loadPrefix = "streambed produce #"
	fileSuffix = " file"
)

// format1Prefix begins the names that format 1 gave the producers of a file's loads. A
// serial number follows.
func format1Prefix(path string) string {
	sum := sha256.Sum256([]byte(withoutGz(filepath.Base(path))))
	return fmt.Sprintf("streambed produce %x ", sum[:16])
}

// withoutGz makes a file that was gzipped in place the same file.
func withoutGz(path string) string { return strings.TrimSuffix(path, ".gz") }

// A loadHistory is what a topic remembers that bears on one file.
type loadHistory struct {
	target *loadTarget
	// fresh is a load of the file that has not begun.
	fresh *fileLoad
	// head is the file's first bytes.
	head []byte
	// own is the latest load from the file's path, or nil.
	own *fileLoad
	// others may be loads of the same file: they began with the same record or bytes, or are of
	// format 1 and have its name.
	others []*fileLoad
	// nameHasPath says that a file of this name was loaded with its path recorded.
	nameHasPath bool
	// claimed has the Claims of all loads.
	claimed map[string]bool
	// unstarted is the latest load from the file's path, if that has no record yet.
	unstarted *fileLoad
}

// readHistory returns the history of a file that is at its first record.
func readHistory(ctx context.Context, t *loadTarget, in *loadInput) (*loadHistory, error) {
	var tally loadTally
	tally.add(in.record)
	head := load.FirstBytes(in.opts.Reopen())
	h := &loadHistory{
		target:  t,
		claimed: map[string]bool{},
		head:    head,
		fresh:   &fileLoad{producer: loadProducer(1), Path: []byte(in.path), First: tally.sum, Head: sumOf(head), Options: in.optionsSum()},
	}
	past := &fileLoad{} // a producer's number comes just before its load
	err := h.scan(ctx, loadPrefix, func(note command.Note) error {
		producer, isLoad := strings.CutSuffix(note.Name, fileSuffix)
		if past.producer != producer {
			past = &fileLoad{producer: producer}
		}
		serial, err := strconv.ParseUint(strings.TrimPrefix(producer, loadPrefix), 10, 64)
		if err != nil {
			return err
		}
		h.fresh.producer = loadProducer(serial + 1)
		if !isLoad {
			return past.decodeNumber(note.Value)
		}
		if err := json.Unmarshal(note.Value, past); err != nil {
			return err
		}
		past.storedLoad = note.Value
		past.mark = max(past.sent, past.Start)
		h.add(past)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if h.unstarted != nil {
		// Another command may be about to send its first record. Under one name, only one of the two can.
		h.fresh.producer = h.unstarted.producer
		h.fresh.storedLoad = h.unstarted.storedLoad
	}
	return h, h.scan(ctx, format1Prefix(in.path), func(note command.Note) error {
		past := &fileLoad{producer: note.Name}
		h.others = append(h.others, past)
		return past.decodeNumber(note.Value)
	})
}

// loadProducer has leading zeros, so that loads are stored in their order.
func loadProducer(serial uint64) string { return fmt.Sprintf("%s%012d", loadPrefix, serial) }

// add takes in a load that is later than all before it.
func (h *loadHistory) add(past *fileLoad) {
	here := withoutGz(string(h.fresh.Path))
	there := withoutGz(string(past.Path))
	if past.mark.count() == 0 {
		if here == there {
			h.unstarted = past
		}
		return
	}
	h.claimed[past.Claims] = true
	h.nameHasPath = h.nameHasPath || filepath.Base(here) == filepath.Base(there)
	other := past
	if here == there {
		other = h.own
		h.own = past
		h.unstarted = nil
	}
	if other != nil && (other.First == h.fresh.First || other.Head.begins(h.head)) {
		h.others = append(h.others, other)
	}
}

// decodeNumber takes in the stored number of the load's producer.
func (f *fileLoad) decodeNumber(value []byte) error {
	_, err := binary.Decode(value, binary.BigEndian, &f.sent)
	f.mark = f.sent
	f.storedNumber = value
	return err
}

// scan calls visit with each of the topic's notes whose name has the prefix, in order.
func (h *loadHistory) scan(ctx context.Context, prefix string, visit func(command.Note) error) error {
	query := command.NoteQuery{Topic: h.target.topic, Prefix: prefix}
	for {
		notes, err := command.ReadNotes.Call(ctx, conn(h.target.service), query)
		if err != nil || len(notes) == 0 {
			return err
		}
		for _, note := range notes {
			if err := visit(note); err != nil {
				return fmt.Errorf("the topic's record of an earlier load, %q, is damaged (%w); give the file on standard input", note.Name, err)
			}
		}
		query.After = notes[len(notes)-1].Name
	}
}

// save stores a load, and in the same commit forgets those that it takes over from.
func (h *loadHistory) save(ctx context.Context, current *fileLoad, replaced ...*fileLoad) error {
	value, err := json.Marshal(current)
	if err != nil {
		return err
	}
	changes := []command.NoteChange{{Name: current.producer + fileSuffix, Old: current.storedLoad, New: value}}
	if h.target.writer == nil { // the load has sent nothing in this run, so nobody else may have either
		changes = append(changes, command.NoteChange{Name: current.producer, Old: current.storedNumber, New: current.storedNumber})
	}
	for _, old := range replaced {
		changes = append(changes,
			command.NoteChange{Name: old.producer, Old: old.storedNumber},
			command.NoteChange{Name: old.producer + fileSuffix, Old: old.storedLoad})
	}
	err = command.ChangeNotes.Call(ctx, conn(h.target.service), command.NoteChanges{Topic: h.target.topic, Changes: changes})
	if err == nil {
		current.storedLoad = value
	}
	return err
}
