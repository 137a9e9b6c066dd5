package datadir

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
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// Pebble takes every file with a name like its own for its own, and removes those that it
// does not need. A foreign file is one that has such a name but belongs to someone else, such
// as a user's 202412.log. A directory that holds one is not opened. A foreign file gives
// itself away by the spelling of its name, by its number or by its first bytes.

// The beginnings of the names of Pebble's files. A marker is an empty file whose own name
// says which manifest or format is the present one.
const (
	ManifestPrefix       = "MANIFEST-"
	MarkerPrefix         = "marker."
	manifestMarkerPrefix = MarkerPrefix + "manifest."
	optionsPrefix        = "OPTIONS-"
)

var (
	// claimedName matches every name that Pebble takes for its own.
	claimedName = regexp.MustCompile(
		`^(\d+(-\d+)?\.log|\d+\.(sst|blob)|(MANIFEST|OPTIONS)-\d+|(temporary|CURRENT)\.\d+\.dbtmp|CURRENT|marker\..*)$`)
	// These two match the kinds of name that it gives with the store's options.
	markerName   = regexp.MustCompile(`^marker\.(manifest|format-version)\.\d+\.`)
	numberedName = regexp.MustCompile(`^(|MANIFEST-|OPTIONS-|temporary\.)(\d+)(|\.log|\.sst|\.dbtmp)$`)
)

// maxNumberGap is far more file numbers than Pebble gives out without leaving an intact file.
const maxNumberGap = 50_000

// fileNumber returns the number in a name that the store's Pebble could have chosen.
func fileNumber(name string) (number uint64, ok bool) {
	parts := numberedName.FindStringSubmatch(name)
	if parts == nil || !claimedName.MatchString(name) {
		return 0, false
	}
	number, err := strconv.ParseUint(parts[2], 10, 64)
	return number, err == nil && parts[2] == fmt.Sprintf("%06d", number)
}

// isNumbered reports whether a file is a table, a WAL, a manifest, or of another kind that
// Pebble numbers, and removes when it is done with it.
func isNumbered(name string) bool {
	_, ok := fileNumber(name)
	return ok
}

// isMisnamed reports whether Pebble would claim a name that it never gives to a file of the store.
func isMisnamed(name string) bool {
	return claimedName.MatchString(name) && !isNumbered(name) && !markerName.MatchString(name)
}

// An origin is what a file's first bytes say of who wrote it.
type origin int

const (
	notByPebble   origin = iota
	maybeByPebble        // as after a crash, and for any table
	byPebble
)

// originOf judges the first bytes of a file with a numbered name.
func originOf(name string, number uint64, head []byte) origin {
	// Chunks of this kind and above have the WAL's number. A new database's first WAL has the
	// oldest of them, and a manifest has only the kinds below.
	const firstNumberedChunk = 5
	isWAL := strings.HasSuffix(name, rawfile.WALSuffix)
	hasOptions := bytes.HasPrefix(head, []byte("[Version]"))
	switch {
	case len(bytes.Trim(head, "\x00")) == 0:
		return maybeByPebble
	case isWAL && len(head) == rawfile.ChunkNumberEnd && bytes.HasPrefix(head, make([]byte, rawfile.ChunkKindAt)):
		return maybeByPebble // the mark that ends an empty WAL, where damage costs nothing
	case isWAL && len(head) >= rawfile.ChunkNumberEnd:
		// A reused WAL may still have an earlier number, and the mark at its end has the next.
		age := uint32(number+1) - binary.LittleEndian.Uint32(head[rawfile.ChunkNumberAt:])
		kind := head[rawfile.ChunkKindAt]
		if kind >= firstNumberedChunk && kind <= rawfile.LastChunk && age <= uint32(min(number, maxNumberGap)) {
			return byPebble
		}
	case strings.HasPrefix(name, ManifestPrefix):
		if len(head) > rawfile.ChunkKindAt && head[rawfile.ChunkKindAt] < firstNumberedChunk {
			return maybeByPebble
		}
	case strings.HasPrefix(name, optionsPrefix):
		if hasOptions {
			return byPebble
		}
	case bytes.Contains(head, []byte{0}), hasOptions && !rawfile.IsTable(name):
		return maybeByPebble // a table, a temporary file, or a WAL that ends within its first header
	}
	return notByPebble
}

func (d *Dir) readOrigin(name string, number uint64) (origin, error) {
	const headBytes = 32
	if info, err := d.FS.Stat(d.Join(name)); err != nil || !info.Mode().IsRegular() {
		return notByPebble, err
	}
	head, err := d.ReadFile(name, headBytes)
	return originOf(name, number, head), err
}

// checkNoForeignFile refuses a directory with a file that Pebble would mistake for its own.
func (d *Dir) checkNoForeignFile(inv *Inventory) error {
	live := map[string]bool{}
	for _, t := range inv.Tables {
		live[t.Name] = true
	}
	foreign, err := d.FindForeignFiles(inv.Names, live)
	if err != nil {
		return d.OpenError(err)
	}
	if len(foreign) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(foreign)))
	return foreign[first]
}

// FindForeignFiles returns, by name, what to tell the user about each foreign file among
// names. It trusts the live tables without reading them.
func (d *Dir) FindForeignFiles(names []string, live map[string]bool) (map[string]error, error) {
	var newest uint64 // the largest number among the files that are surely the store's
	foreign := map[string]error{}
	numbers := map[string]uint64{}
	for _, name := range names {
		number, ok := fileNumber(name)
		if !ok {
			if isMisnamed(name) {
				foreign[name] = d.foreignError(name)
			}
			continue
		}
		if live[name] {
			newest = max(newest, number)
			continue
		}
		from, err := d.readOrigin(name, number)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case from == byPebble:
			newest = max(newest, number)
		case from == notByPebble:
			foreign[name] = d.foreignOrDamagedError(name)
		}
		numbers[name] = number
	}
	for name, number := range numbers {
		if number > newest+maxNumberGap {
			foreign[name] = d.foreignError(name)
		}
	}
	return foreign, nil
}

func (d *Dir) foreignError(name string) error {
	return errs.New(errs.Format,
		"%s is not the database's, but is named like the files that it removes; nothing was changed; move it out of the directory",
		d.Join(name))
}

func (d *Dir) foreignOrDamagedError(name string) error {
	kind := "file"
	if strings.HasSuffix(name, rawfile.WALSuffix) {
		kind = "write-ahead log"
	}
	return errs.New(errs.Corrupt,
		"%s is a damaged %s, or is not the database's; nothing was changed; if it is yours, move it out of the directory, and otherwise %s",
		d.Join(name), kind, WayOut)
}
