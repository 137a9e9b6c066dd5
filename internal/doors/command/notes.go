package command

import (
	"bytes"
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
)

var errOtherLoad = errs.New(errs.Conflict, "another command is loading the same file into the topic; let that one end first")

// A Note is a value that a topic keeps under a producer's name: the producer's latest number, or
// what the command remembers of a load. So it is deleted, backed up and salvaged with the topic.
type Note struct {
	Name  string
	Value []byte
}

func noteKey(topic TopicRef, name string) []byte {
	return append(keyspace.Sequences.Topic(topic.ID), name...)
}

// A NoteQuery asks for the notes whose names have a prefix, and come after the name After.
type NoteQuery struct {
	Topic         TopicRef
	Prefix, After string
}

// ReadNotes returns the next few notes, in the order of their names. At the end it returns none.
var ReadNotes = remote.Define("command.ReadNotes", readNotes)

func readNotes(_ context.Context, db *streambed.DB, q NoteQuery) (notes []Note, _ error) {
	const pageNotes = 1000
	nameAt := len(noteKey(q.Topic, ""))
	lower := noteKey(q.Topic, max(q.Prefix, q.After+"\x00"))
	upper := store.After(noteKey(q.Topic, q.Prefix))
	err := store.Scan(access.Engine(db).Store(), lower, upper, func(key, value []byte) error {
		notes = append(notes, Note{Name: string(key[nameAt:]), Value: bytes.Clone(value)})
		if len(notes) == pageNotes {
			return store.Stop
		}
		return nil
	})
	return notes, err
}

// A NoteChange replaces the value Old of a note with New. Nil stands for no note.
type NoteChange struct {
	Name     string
	Old, New []byte
}

// NoteChanges are committed together.
type NoteChanges struct {
	Topic   TopicRef
	Changes []NoteChange
}

// ChangeNotes changes nothing, and returns errs.Conflict, unless every note still has its old value.
var ChangeNotes = remote.DefineAction("command.ChangeNotes", changeNotes)

func changeNotes(ctx context.Context, db *streambed.DB, n NoteChanges) error {
	t, err := n.Topic.find(db)
	if err != nil {
		return err
	}
	s := access.Engine(db).Store()
	check := func(*store.Writer) error {
		for _, change := range n.Changes {
			value, _, err := s.Get(noteKey(n.Topic, change.Name))
			if err != nil {
				return err
			}
			if !bytes.Equal(value, change.Old) {
				return errOtherLoad
			}
		}
		return t.Err()
	}
	apply := func(w *store.Writer) {
		for _, change := range n.Changes {
			if change.New == nil {
				w.Delete(noteKey(n.Topic, change.Name))
			} else {
				w.Set(noteKey(n.Topic, change.Name), change.New)
			}
		}
	}
	return s.Commit(ctx, store.Funcs{OnCheck: check, OnApply: apply})
}
