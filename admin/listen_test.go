package admin

import (
	"iter"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streambedtest"
)

func openDir(t *testing.T, dir string, opts *streambed.Options) *streambed.DB {
	t.Helper()
	db, err := streambed.Open(dir, opts)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, db.Close()) })
	return db
}

// held opens a database that listens, and dials it.
func held(t *testing.T, dir string, opts *streambed.Options) (*streambed.DB, *Service) {
	t.Helper()
	db := openDir(t, dir, opts)
	_, err := Listen(db)
	expect.OK(t, err)
	service, err := Dial(t.Context(), dir)
	expect.OK(t, err)
	return db, service
}

func TestListeningEndsWithTheListenerOrTheDatabase(t *testing.T) {
	dir := t.TempDir()
	db := openDir(t, dir, nil)
	for _, closeDB := range []bool{false, true} {
		_, err := Dial(t.Context(), dir)
		expect.Error(t, err, streambed.ErrNotFound, "admin.Listen")
		listener, err := Listen(db)
		expect.OK(t, err)
		_, err = Listen(db)
		expect.Error(t, err, streambed.ErrInUse)
		service, err := Dial(t.Context(), dir)
		expect.OK(t, err)
		expect.OK(t, service.Verify(t.Context()))

		if closeDB {
			expect.OK(t, db.Close())
		} else {
			expect.OK(t, listener.Close())
		}
		_, err = service.Topics(t.Context())
		expect.Error(t, err, streambed.ErrClosed)
		expect.OK(t, listener.Close())
	}
	_, err := Listen(db)
	expect.Error(t, err, streambed.ErrClosed)
}

func TestWhatCannotListenOrServeSaysSo(t *testing.T) {
	_, err := Listen(streambedtest.Open(t))
	expect.Error(t, err, streambed.ErrInvalid, "in memory")
	_, err = Listen(nil)
	expect.Error(t, err, streambed.ErrInvalid)
	for _, service := range []*Service{nil, {}, New(nil)} {
		_, err = service.Topics(t.Context())
		expect.Error(t, err, streambed.ErrInvalid)
		expect.Error(t, service.Backup(t.Context(), t.TempDir()), streambed.ErrInvalid)
	}
}

func TestAReadOnlyProgramRefusesWrites(t *testing.T) {
	dir := t.TempDir()
	db := openDir(t, dir, nil)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a")))
	expect.OK(t, db.Close())

	_, service := held(t, dir, &streambed.Options{ReadOnly: true})
	expect.Error(t, service.DeleteTopic(t.Context(), "t"), streambed.ErrReadOnly)
	expect.Error(t, service.ResetGroup(t.Context(), "g", "t", streambed.Latest()), streambed.ErrReadOnly)
	copyDir := t.TempDir()
	expect.OK(t, service.Backup(t.Context(), copyDir))
	testdb.ExpectValues(t, openDir(t, copyDir, nil), "t", "a")
}

func TestOnlyAReadOnlyProgramGoesOnWithoutItsSocket(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("open files cannot be removed")
	}
	// Not even root can make a folder in a directory that is gone.
	listenInRemovedDir := func(opts *streambed.Options) (*Listener, error) {
		dir := t.TempDir()
		expect.OK(t, openDir(t, dir, nil).Close())
		db, err := streambed.Open(dir, opts)
		expect.OK(t, err)
		defer func() { _ = db.Close() }() // it may miss its files
		expect.OK(t, os.RemoveAll(dir))
		return Listen(db)
	}
	_, err := listenInRemovedDir(nil)
	expect.ErrorText(t, err, "cannot make the admin socket")
	listener, err := listenInRemovedDir(&streambed.Options{ReadOnly: true})
	expect.OK(t, err)
	expect.OK(t, listener.Close())
}

func TestACommitPastTheEndIsRefused(t *testing.T) {
	db, service := held(t, t.TempDir(), nil)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a")))
	past := command.GroupRange{Range: command.Range{From: 2}, Committed: command.NoOffset}
	progress := command.Progress{Group: "g", Topic: command.Named("t"), Unread: []command.GroupRange{past}}
	expect.Error(t, command.CommitProgress.Call(t.Context(), service.conn(), progress), streambed.ErrInvalid, "past the end")
}

func TestAStalledBackupDelaysNeitherEraseNorClose(t *testing.T) {
	t.Parallel()
	db, service := held(t, t.TempDir(), nil)
	expect.OK(t, testdb.WriteRaw(db, "t", log.Entry{Key: []byte("ada"), Value: []byte("secret")}, testdb.Value("kept")))
	expect.OK(t, testdb.WriteRaw(db, "noise", log.Entry{Value: testdb.Noise(1, 4<<20)})) // more than a socket buffers
	stall := func() (drain func() error) {
		next, stop := iter.Pull2(exportCall.Call(t.Context(), service.conn(), remote.None{}))
		t.Cleanup(stop)
		_, err, more := next()
		expect.OK(t, err)
		return func() error {
			for more && err == nil {
				_, err, more = next()
			}
			return err
		}
	}
	began := time.Now()
	drain := stall()
	_, err := service.Erase(t.Context(), "t", []byte("ada"))
	expect.OK(t, err)
	expect.Error(t, drain(), remote.ErrNoAnswer)

	drain = stall()
	expect.OK(t, db.Close())
	expect.Error(t, drain(), streambed.ErrClosed)
	if waited := time.Since(began); waited >= maxStall {
		t.Errorf("they waited %v, as long as any stall may last", waited)
	}
}

func TestConfigureTopicKeepsAChangeThatCameBetween(t *testing.T) {
	db, service := held(t, t.TempDir(), nil)
	expect.OK(t, service.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
	edits := 0
	expect.OK(t, service.ConfigureTopic(t.Context(), "t", func(c *streambed.TopicConfig) {
		edits++
		if edits == 1 {
			expect.OK(t, db.AddPartitions(t.Context(), "t", 3))
		}
		c.RetainFor = time.Hour
	}))
	topic, err := service.Topic(t.Context(), "t")
	expect.OK(t, err)
	expect.Equal(t, topic.Config, streambed.TopicConfig{Partitions: 3, RetainFor: time.Hour}.WithDefaults())
}
