package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/streambed/streambed/internal/ground/errs"
)

// Pebble takes every file with a name like its own for its own, and removes those that it
// does not need. So a directory that holds a stranger, such as a user's 202412.log, is not
// opened. A stranger shows in the spelling of its name, in its number or in its first bytes.

var (
	pebbleHeeds = regexp.MustCompile(
		`^(\d+(-\d+)?\.log|\d+\.(sst|blob)|(MANIFEST|OPTIONS)-\d+|(temporary|CURRENT)\.\d+\.dbtmp|CURRENT|marker\..*)$`)
	markerName   = regexp.MustCompile(`^marker\.(manifest|format-version)\.\d+\.`)
	numberedName = regexp.MustCompile(`^(|MANIFEST-|OPTIONS-|temporary\.)(\d+)(|\.log|\.sst|\.dbtmp)$`)
)

// numberSlack is far more file numbers than Pebble gives out without leaving a sound file.
const numberSlack = 50_000

// fileNumber returns the number in a name that the store's Pebble could have chosen.
func fileNumber(name string) (number uint64, ok bool) {
	parts := numberedName.FindStringSubmatch(name)
	if parts == nil || !pebbleHeeds.MatchString(name) {
		return 0, false
	}
	number, err := strconv.ParseUint(parts[2], 10, 64)
	return number, err == nil && parts[2] == fmt.Sprintf("%06d", number)
}

// isMisnamed reports whether Pebble would heed a name that it never gives to a file of the store.
func isMisnamed(name string) bool {
	_, numbered := fileNumber(name)
	return !numbered && pebbleHeeds.MatchString(name) && !markerName.MatchString(name)
}

// A likeness is what a file's first bytes say of whose it is.
type likeness int

const (
	unlike  likeness = iota
	unclear          // as after a crash, and for any table
	alike
)

// likenessOf judges the beginning of a file with a numbered name.
func likenessOf(name string, number uint64, head []byte) likeness {
	const kindAt, numberAt, numberEnd = 6, 7, 11 // in a chunk's header
	const firstNumberedChunk = 5                 // of the format of a new database's first WAL
	const options = "[Version]"
	switch {
	case len(bytes.Trim(head, "\x00")) == 0:
		return unclear
	case strings.HasSuffix(name, walSuffix) && len(head) == numberEnd && bytes.HasPrefix(head, make([]byte, kindAt)):
		return unclear // the mark that ends an empty WAL, where damage costs nothing
	case strings.HasSuffix(name, walSuffix) && len(head) >= numberEnd:
		// A reused WAL may still have an earlier number; the mark at its end has the next.
		age := uint32(number+1) - binary.LittleEndian.Uint32(head[numberAt:])
		if head[kindAt] >= firstNumberedChunk && head[kindAt] <= lastChunk && age <= uint32(min(number, numberSlack)) {
			return alike
		}
	case strings.HasPrefix(name, manifestPrefix):
		if len(head) > kindAt && head[kindAt] < firstNumberedChunk {
			return unclear
		}
	case strings.HasPrefix(name, optionsPrefix):
		if bytes.HasPrefix(head, []byte(options)) {
			return alike
		}
	case bytes.Contains(head, []byte{0}), !isTable(name) && bytes.HasPrefix(head, []byte(options)):
		return unclear // a table, a temporary file, or a WAL that ends within its first header
	}
	return unlike
}

// checkNoStranger refuses a directory with a file that Pebble would mistake for its own.
func (s *Store) checkNoStranger(v *survey) error {
	live := map[string]bool{}
	for _, t := range v.tables {
		live[t.name] = true
	}
	strangers, err := s.findStrangers(v.names, live)
	if err != nil {
		return s.openError(err)
	}
	if len(strangers) == 0 {
		return nil
	}
	return strangers[slices.Min(slices.Collect(maps.Keys(strangers)))]
}

// findStrangers returns what to tell the user of each, by name. The live tables are not read.
func (s *Store) findStrangers(names []string, live map[string]bool) (map[string]error, error) {
	var newest uint64 // of the files that are surely the store's
	strangers := map[string]error{}
	numbers := map[string]uint64{}
	for _, name := range names {
		number, ok := fileNumber(name)
		if !ok {
			if isMisnamed(name) {
				strangers[name] = s.stranger(name)
			}
			continue
		}
		if live[name] {
			newest = max(newest, number)
			continue
		}
		like, err := s.inspectFile(name, number)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case like == alike:
			newest = max(newest, number)
		case like == unlike:
			strangers[name] = s.strangerOrDamaged(name)
		}
		numbers[name] = number
	}
	for name, number := range numbers {
		if number > newest+numberSlack {
			strangers[name] = s.stranger(name)
		}
	}
	return strangers, nil
}

func (s *Store) inspectFile(name string, number uint64) (likeness, error) {
	const headBytes = 32
	path := s.guard.PathJoin(s.dir, name)
	if info, err := s.guard.FS.Stat(path); err != nil || !info.Mode().IsRegular() {
		return unlike, err
	}
	head, err := readFile(s.guard.FS, path, headBytes)
	return likenessOf(name, number, head), err
}

func (s *Store) stranger(name string) error {
	return errs.New(errs.Format,
		"%s is not the database's, but is named like the files that it removes; nothing was changed; move it out of the directory",
		s.guard.PathJoin(s.dir, name))
}

func (s *Store) strangerOrDamaged(name string) error {
	kind := "file"
	if strings.HasSuffix(name, walSuffix) {
		kind = "write-ahead log"
	}
	return errs.New(errs.Corrupt,
		"%s is a damaged %s, or is not the database's; nothing was changed; if it is yours, move it out of the directory, and otherwise %s",
		s.guard.PathJoin(s.dir, name), kind, WayOut)
}
