package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
)

// The manifest is a log of the tables that have come and gone, each with its first and last key.
// So it keeps keys that are long deleted, until Pebble begins a new one with the present tables.
//
// Pebble has no call for that. It does it by itself once the manifest is over a size, and more
// tables have come and gone than it began with. So the store brings both about: it deletes
// long keys that never existed, has each deletion flushed into a table of its own, and has those
// tables compacted away. Readers see nothing of that, and a crash may come at any point.

const (
	maxManifestBytes = 64 << 10
	// maxFillers bounds the tables of one flush, which other flushes wait for.
	maxFillers = 64
)

// fillerPrefix begins the keys that are only ever deleted. An index of 2 bytes and some padding follow it.
var fillerPrefix = []byte("\xfe filler ")

func fillerKey(index, padding int) []byte {
	key := binary.BigEndian.AppendUint16(bytes.Clone(fillerPrefix), uint16(index))
	return append(key, make([]byte, padding)...)
}

// isolateFillers adds to a policy that each filler key has a table to itself.
func isolateFillers(policy pebble.SpanPolicyFunc) pebble.SpanPolicyFunc {
	return func(start []byte) (_ pebble.SpanPolicy, end []byte, err error) {
		if indexEnd := len(fillerPrefix) + 2; len(start) > indexEnd && bytes.HasPrefix(start, fillerPrefix) {
			return pebble.SpanPolicy{}, After(start[:indexEnd]), nil
		}
		span, end, err := policy(start)
		if end == nil && bytes.Compare(start, fillerPrefix) < 0 {
			end = fillerPrefix
		}
		return span, end, err
	}
}

// scrubManifests leaves only a manifest that was begun during the call.
func (s *Store) scrubManifests(ctx context.Context) error {
	if s.opts.Memory {
		return nil
	}
	before := s.manifestNumber.Load()
	for s.manifestNumber.Load() == before {
		if err := s.growManifest(ctx); err != nil {
			return err
		}
	}
	return s.removeManifestsBefore(s.manifestNumber.Load())
}

// growManifest adds at least maxManifestBytes to the manifest, and some tables that come and go.
func (s *Store) growManifest(ctx context.Context) error {
	tables, err := s.liveTables()
	if err != nil {
		return err
	}
	count := min(len(tables)/2+1, maxFillers)
	fill := func(w *Writer) {
		for i := range count {
			w.Delete(fillerKey(i, maxManifestBytes/count/2+1)) // the manifest has it as both bounds
		}
	}
	remove := func(w *Writer) { w.DeletePrefix(fillerPrefix) }
	for _, write := range []func(*Writer){fill, remove} {
		if err := s.Commit(ctx, Funcs{OnApply: write}); err != nil {
			return err
		}
		if err := s.flushInBackground(ctx); err != nil {
			return err
		}
	}
	return s.compact(ctx, fillerPrefix, After(fillerPrefix))
}

// removeManifestsBefore removes the old manifests, of which Pebble would keep one.
func (s *Store) removeManifestsBefore(present uint64) error {
	names, err := s.fs.List(s.dir.Path)
	for _, name := range names {
		digits, isManifest := strings.CutPrefix(name, datadir.ManifestPrefix)
		if number, parseErr := strconv.ParseUint(digits, 10, 64); isManifest && parseErr == nil && number < present {
			err = cmp.Or(err, s.fs.Remove(s.dir.Join(name)))
		}
	}
	if err != nil {
		return fmt.Errorf("streambed: removing old files from %s: %w", s.dir.Path, err)
	}
	return nil
}
