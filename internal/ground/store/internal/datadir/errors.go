package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/errs"
)

// WayOut ends the message of an error for damage.
const WayOut = "restore a backup, or copy what is readable with Salvage"

// ErrReading is matched by the error of a read that failed for another cause than damage.
var ErrReading = errors.New("streambed: reading")

// ReadError translates an error from one of Pebble's reads. It returns nil for nil.
func (d *Dir) ReadError(err error) error {
	switch {
	case err == nil:
		return nil
	case !pebble.IsCorruptionError(err):
		return fmt.Errorf("%w %s: %w", ErrReading, d.Path, err)
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return Damaged(info.Path, info.Details)
	}
	return Damaged(d.Path, err)
}

// OpenError translates an error from opening Pebble, which does not mark all damage as
// such. So every error counts as damage, unless it comes from the operating system.
func (d *Dir) OpenError(err error) error {
	// Where several files are missing, Pebble keeps only the text of their errors.
	missing := errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), fs.ErrNotExist.Error())
	switch {
	case IsSystemError(err):
		return fmt.Errorf("streambed: opening %s: %w", d.Path, err)
	case missing:
		return errs.New(errs.Corrupt, "%s has lost a file, or the end of the MANIFEST that lists it: %s; %s",
			d.Path, firstLine(err), WayOut)
	case pebble.ExtractDataCorruptionInfo(err) != nil:
		return d.ReadError(err)
	}
	return Damaged(d.Path, err)
}

// IsSystemError reports whether the operating system refused a call, for a reason other
// than a missing file. Such an error says nothing about the data.
func IsSystemError(err error) bool {
	var errno syscall.Errno
	return errors.As(err, &errno) && !errors.Is(err, fs.ErrNotExist)
}

// Damaged returns the error for a damaged file or directory.
func Damaged(path string, cause error) error {
	return errs.New(errs.Corrupt, "%s is damaged: %s; %s", path, firstLine(cause), WayOut)
}

// firstLine leaves out what Pebble attaches to an error for its own use.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return strings.Replace(line, "pebble: file 000000: ", "", 1)
}

// LostCommits returns the error for commits that are missing. suspect says which WAL may have had them.
func (d *Dir) LostCommits(first, last uint64, suspect string) error {
	return errs.New(errs.Corrupt, "%s has lost commits %d to %d: %s or the MANIFEST is damaged, cut short or missing; %s",
		d.Path, first, last, suspect, WayOut)
}

func unusable(dir string, cause error) error {
	return fmt.Errorf("streambed: cannot use %s as a database's directory: %w; name a directory that this process can write to",
		dir, cause)
}

func noDatabase(dir string) error {
	return errs.New(errs.NotFound, "there is no database in %s, and a read-only open does not create one", dir)
}

// Log calls the user's logger. If that panics, the panic is dropped with the message, since
// it would otherwise unwind through Pebble and leave its locks taken.
func (d *Dir) Log(level slog.Level, message string, args ...any) {
	defer func() { _ = recover() }()
	d.logger.Log(context.Background(), level, message, args...)
}

// BaseOptions returns the options that every opening of Pebble in d begins with. Where Pebble
// would end the process, it calls fatal and carries on.
func BaseOptions(d *Dir, fatal func(error)) *pebble.Options {
	return &pebble.Options{
		FormatMajorVersion:      pebble.FormatValueSeparation,
		DisableConsistencyCheck: true, // listTables checks the tables' sizes instead
		Logger:                  pebbleLogger{d, fatal},
		EventListener: &pebble.EventListener{
			// This is not fatal, since whoever made the read gets the error.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				d.Log(slog.LevelError, "damaged file", "path", info.Path, "error", info.Details)
			},
		},
	}
}

type pebbleLogger struct {
	dir   *Dir
	fatal func(error)
}

func (l pebbleLogger) Infof(format string, args ...any)  { l.log(slog.LevelDebug, format, args...) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.log(slog.LevelWarn, format, args...) }
func (l pebbleLogger) Fatalf(format string, args ...any) { l.fatal(fmt.Errorf(format, args...)) }

func (l pebbleLogger) log(level slog.Level, format string, args ...any) {
	l.dir.Log(level, "storage", "detail", fmt.Sprintf(format, args...))
}
