package work

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
	partitioner "github.com/streambed/streambed/partition"
)

// letterHeaders follow a record's own headers in its dead letter, in this order.
var letterHeaders = [...]string{
	groupHeader:     "streambed.group",
	topicHeader:     "streambed.topic",
	partitionHeader: "streambed.partition",
	offsetHeader:    "streambed.offset",
	seqHeader:       "streambed.seq",
	attemptsHeader:  "streambed.attempts",
	errorHeader:     "streambed.error",
}

const (
	groupHeader = iota
	topicHeader
	partitionHeader
	offsetHeader
	seqHeader
	attemptsHeader
	errorHeader
)

const maxErrorBytes = 8 << 10

// LettersName returns the name of the topic that has a group's dead letters.
func LettersName(group string) string { return group + "-dead-letters" }

// newLetter shares the record's memory.
func newLetter(group string, r *log.Record, attempts int64, failure error) log.Entry {
	text := failure.Error()
	values := [len(letterHeaders)]string{
		groupHeader:     group,
		topicHeader:     r.Topic,
		partitionHeader: strconv.Itoa(r.Partition),
		offsetHeader:    strconv.FormatInt(r.Offset, 10),
		seqHeader:       r.Seq.String(),
		attemptsHeader:  strconv.FormatInt(attempts, 10),
		errorHeader:     strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], ""),
	}
	letter := r.Entry
	letter.Headers = slices.Clone(r.Headers)
	for i, value := range values {
		letter.Headers = append(letter.Headers, log.Header{Key: letterHeaders[i], Value: []byte(value)})
	}
	return letter
}

// openLetter returns the record that a letter was made of, which shares its memory. It reports
// false for anything but a letter of a work group.
func openLetter(letter *log.Record) (r log.Record, ok bool) {
	own := len(letter.Headers) - len(letterHeaders)
	if own < 0 {
		return r, false
	}
	added := letter.Headers[own:]
	if !slices.EqualFunc(added, letterHeaders[:], func(h log.Header, name string) bool { return h.Key == name }) {
		return r, false
	}
	r = *letter
	r.Headers = letter.Headers[:own]
	r.Topic = string(added[topicHeader].Value)
	var partitionErr, offsetErr error
	r.Partition, partitionErr = strconv.Atoi(string(added[partitionHeader].Value))
	r.Offset, offsetErr = strconv.ParseInt(string(added[offsetHeader].Value), 10, 64)
	return r, errors.Join(partitionErr, offsetErr, r.Seq.UnmarshalText(added[seqHeader].Value)) == nil
}

// IsLetterFrom reports whether r is the dead letter of a record of the named topic.
func IsLetterFrom(r *log.Record, topic string) bool {
	original, ok := openLetter(r)
	return ok && original.Topic == topic
}

// original returns what the handler is to get for a stored record, and false if that is nothing.
func (w *worker) original(p *partition, stored *log.Record) (log.Record, bool) {
	if !p.input.isLetters {
		return *stored, true
	}
	r, ok := openLetter(stored)
	return r, ok && r.Topic == w.Topic
}

// bury acknowledges a task, and writes its dead letter in the same commit.
func (w *worker) bury(t *task, failure error) error {
	if err := t.check(nil); err != nil {
		return err // before a topic is made for the letter
	}
	for {
		letter, err := w.appendLetter(t, failure)
		if err != nil {
			return err
		}
		err = w.store.Commit(context.Background(), t.acknowledgement(new(handling)), letter)
		if errors.Is(err, errs.NotFound) && w.source.topic.Err() == nil {
			continue // the letters' topic has just been deleted
		}
		t.done = err == nil
		if t.done {
			w.logger.Error("a record has become a dead letter", append(w.describe(t), "attempts", t.failures+1, "error", failure)...)
		}
		return err
	}
}

// appendLetter returns the op that appends a task's letter.
func (w *worker) appendLetter(t *task, failure error) (store.Op, error) {
	declaration := topiclog.Declaration{Name: LettersName(w.Group)}
	declaration.KeyCodec, declaration.ValueCodec = w.source.topic.Codecs()
	letters, err := w.log.Declare(context.Background(), declaration)
	if err != nil {
		return nil, err
	}
	// The topic's limits are not applied: a record that was as large as they allow must not lose its letter.
	letter := newLetter(w.Group, &t.record, t.failures+1, failure)
	records := letters.NewAppend()
	records.Add(partitioner.Hash(letter.Key, letters.Partitions()), &letter)
	records.Seal()
	return records, nil
}

// OriginsPrefix begins the keys that say which groups have worked on a topic. A topic's name,
// a space and a group's name follow. They outlast both, as the dead letters do.
const OriginsPrefix = string(keyspace.Meta) + "worked "

func originKey(topic, group string) []byte { return []byte(OriginsPrefix + topic + " " + group) }

// LettersOf returns the topics that may have work groups' dead letters of a topic's records.
func LettersOf(src store.Source, l *topiclog.Log, topic string) (letters []*topiclog.Topic, _ error) {
	prefix := originKey(topic, "")
	err := store.ScanPrefix(src, prefix, func(key, _ []byte) error {
		if t, err := l.Topic(LettersName(string(key[len(prefix):]))); err == nil {
			letters = append(letters, t)
		}
		return nil
	})
	return letters, err
}
