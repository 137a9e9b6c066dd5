// Package command has the calls of the streambed command: those that load and print records,
// those that tell it what a change would do, and those that make the change that the user agreed to.
//
// Like the calls of package admin, they run in whichever process has the database open. The
// user's files and the messages stay with the command.
package command

import (
	"context"
	"io/fs"
	"os"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
)

// OpenWithoutCleaning opens a database for writing, with retention and compaction off. A command
// changes only what it names, and one that lengthens retention must not first lose what it is to save.
func OpenWithoutCleaning(dir string) (*streambed.DB, error) {
	db, err := engine.Open(dir, store.Options{NoCleaning: true})
	return access.DB(db), err
}

// ValidateTopic reports why no topic can have this name and these settings.
func ValidateTopic(name string, config streambed.TopicConfig) error {
	return topiclog.Validate(name, config)
}

// ValidateGroup reports why no group can have this name.
func ValidateGroup(name string) error { return group.ValidateName(name) }

// A State tells a database that is open in this process from any other, and from itself after another process wrote to it.
type State struct {
	dir    fs.FileInfo
	commit uint64
}

// StateOf returns the state in which a database that has a directory was opened. What it has done
// by itself since, such as appending scheduled messages, is no other process's write.
func StateOf(db *streambed.DB) (State, error) {
	s := access.Engine(db).Store()
	dir, err := s.Root().Stat(".")
	return State{dir: dir, commit: s.Recovered()}, err
}

// Equal reports whether two states are of one directory, with no commit between them.
func (s State) Equal(other State) bool {
	return s.commit == other.commit && os.SameFile(s.dir, other.dir)
}

// A Status says what kind of database is open.
type Status struct {
	ReadOnly bool
	// UnwrittenBackup says that it is a backup that has never been written to.
	UnwrittenBackup bool
}

// GetStatus returns the database's status.
var GetStatus = remote.Define("command.GetStatus", func(_ context.Context, db *streambed.DB, _ remote.None) (Status, error) {
	s := access.Engine(db).Store()
	status := Status{ReadOnly: s.ReadOnly()}
	select {
	case <-s.Written():
	default:
		status.UnwrittenBackup = true
	}
	return status, nil
})

// A TopicRef names one topic, and no later topic that takes its name.
type TopicRef struct {
	Name string
	ID   uint64
	// AnyID makes it name whichever topic has the name.
	AnyID bool
}

// Named returns a reference to whichever topic has a name.
func Named(name string) TopicRef { return TopicRef{Name: name, AnyID: true} }

func (ref TopicRef) find(db *streambed.DB) (*topiclog.Topic, error) {
	t, err := access.Engine(db).Log().Topic(ref.Name)
	if ref.AnyID {
		return t, err
	}
	if err != nil || t.ID() != ref.ID {
		return nil, errs.New(errs.NotFound, "topic %s was deleted while the command ran", ref.Name)
	}
	return t, nil
}
