package remote

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

type sample struct {
	Missing, Empty []byte
	NotUTF8        string
	Zero, Unset    *int64
	Record         log.Record
}

var (
	echo = Define("test.Echo", func(_ context.Context, _ *streambed.DB, s sample) (sample, error) { return s, nil })
	fail = Define("test.Fail", func(_ context.Context, _ *streambed.DB, kind string) (int, error) {
		return 7, errs.New(kinds[kind], "it is %s", kind)
	})
	// endless sends until that fails, and then tells endlessEnded.
	endless = DefineStream("test.Endless", func(_ context.Context, _ *streambed.DB, _ None, out Sender[[]byte]) error {
		defer func() { endlessEnded <- struct{}{} }()
		for {
			if err := out.Send(make([]byte, 4096)); err != nil {
				return err
			}
		}
	})
	endlessEnded = make(chan struct{}, maxCalls)
)

func open(t *testing.T, dir string) *streambed.DB {
	t.Helper()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, db.Close()) })
	return db
}

func listen(db *streambed.DB) (*Server, error) { return Listen(db, access.Engine(db).Store().Root()) }

// connect serves a database in dir until the test ends, and dials it.
func connect(t *testing.T, db *streambed.DB, dir string) (*Server, *Conn) {
	t.Helper()
	server, err := listen(db)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, server.Close()) })
	conn, err := Dial(t.Context(), dir)
	expect.OK(t, err)
	return server, conn
}

func connectNew(t *testing.T) (*Server, *Conn) {
	t.Helper()
	dir := t.TempDir()
	return connect(t, open(t, dir), dir)
}

func TestValuesArriveUnchanged(t *testing.T) {
	_, conn := connectNew(t)
	sent := sample{Empty: []byte{}, NotUTF8: "\xff", Zero: new(int64(0))}
	sent.Record.Key = []byte{}
	sent.Record.Headers = []log.Header{{Key: "\xfe"}, {Value: []byte{}}}
	sent.Record.Seq = log.Seq{Commit: 3, Timeline: 2, Index: 1}
	got, err := echo.Call(t.Context(), conn, sent)
	expect.OK(t, err)
	if !reflect.DeepEqual(got, sent) {
		t.Errorf("got %#v, want %#v", got, sent)
	}
}

func TestErrorsKeepTheirWordsAndKinds(t *testing.T) {
	_, conn := connectNew(t)
	for name := range kinds {
		result, err := fail.Call(t.Context(), conn, name)
		expect.Equal(t, result, 7)
		expect.Equal(t, fmt.Sprint(err), "streambed: it is "+name)
		for other, kind := range kinds {
			expect.Equal(t, errors.Is(err, kind), other == name, name+" matches "+other)
		}
	}
}

func TestACallOfAnotherVersionIsRefused(t *testing.T) {
	_, conn := connectNew(t)
	_, err := Func[None, log.Config]{name: "test.Unknown"}.Call(t.Context(), conn, None{})
	expect.Error(t, err, errs.Format, "same version")
	type newer struct{ DryRun bool }
	_, err = Func[newer, sample]{name: echo.name}.Call(t.Context(), conn, newer{DryRun: true})
	expect.Error(t, err, errs.Format, "same version")
}

// stall begins an endless call, and reads no more of it until next is called.
func stall(t *testing.T, conn *Conn) (next func() ([]byte, error, bool), stop func()) {
	t.Helper()
	next, stop = iter.Pull2(endless.Call(t.Context(), conn, None{}))
	t.Cleanup(stop)
	_, err, _ := next()
	expect.OK(t, err)
	return next, stop
}

func TestAClientThatLeavesEndsItsCall(t *testing.T) {
	_, conn := connectNew(t)
	_, stop := stall(t, conn)
	stop()
	<-endlessEnded
}

func TestStalledClientsAreBoundedAndDoNotDelayClose(t *testing.T) {
	server, conn := connectNew(t)
	// Dial's own call gives up its place just after it has answered.
	expect.OK(t, server.calls.Acquire(t.Context(), maxCalls))
	server.calls.Release(maxCalls)
	var next func() ([]byte, error, bool)
	for range maxCalls {
		next, _ = stall(t, conn)
	}
	expect.Error(t, conn.Ping(t.Context()), errs.InUse, "end some commands")

	expect.OK(t, server.Close())
	expect.Equal(t, len(endlessEnded), maxCalls, "calls that had ended when Close returned")
	for range maxCalls {
		<-endlessEnded
	}
	var err error
	for err == nil {
		_, err, _ = next()
	}
	expect.Error(t, err, errs.Closed)
	expect.Error(t, conn.Ping(t.Context()), errs.Closed, "has closed it")
}

func TestAClientThatStallsInItsRequestDoesNotDelayClose(t *testing.T) {
	dir := t.TempDir()
	server, _ := connect(t, open(t, dir), dir)
	client, err := dialSocket(t.Context(), dir)
	expect.OK(t, err)
	defer client.Close()
	// The server says to continue once the call has begun to read its argument.
	_, err = fmt.Fprintf(client, "POST %sPing HTTP/1.1\r\nHost: streambed\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n", pathPrefix)
	expect.OK(t, err)
	_, err = client.Read(make([]byte, 1))
	expect.OK(t, err)
	expect.OK(t, server.Close())
}

func longPath(t *testing.T) string {
	return filepath.Join(t.TempDir(), strings.Repeat("long", 40), strings.Repeat("path", 40))
}

func TestALongPathWorks(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a link needs a privilege")
	}
	dir := longPath(t)
	connect(t, open(t, dir), dir)

	// Other systems than Linux go by the folder's name.
	temporary, err := os.MkdirTemp("", "")
	expect.OK(t, err)
	t.Setenv("TMPDIR", temporary)
	expect.OK(t, withAddressByName(filepath.Join(dir, folderName), func(address string) error {
		conn, err := net.Dial("unix", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	expect.OK(t, os.Remove(temporary)) // which fails unless it is empty again
}

func TestAStaleSocketIsReplaced(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	killed, err := listenSocket(access.Engine(db).Store().Root())
	expect.OK(t, err)
	expect.OK(t, errors.Join(killed.listener.Close(), killed.folder.Close()))
	_, err = os.Lstat(filepath.Join(dir, folderName, socketName))
	expect.OK(t, err)

	_, err = Dial(t.Context(), dir)
	expect.Error(t, err, errs.NotFound, "admin.Listen")
	server, _ := connect(t, db, dir)
	expect.OK(t, server.Close())
	_, err = os.Lstat(filepath.Join(dir, folderName))
	expect.Error(t, err, os.ErrNotExist)
}

func TestOnlyAPrivateFolderIsUsed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a folder has no mode")
	}
	beyondLink := filepath.Join(t.TempDir(), socketName)
	expect.OK(t, os.WriteFile(beyondLink, nil, 0o600))
	plants := map[string]func(path string) error{
		"lets other users in": func(path string) error { return errors.Join(os.Mkdir(path, 0o700), os.Chmod(path, 0o750)) },
		"is a link":           func(path string) error { return os.Symlink(filepath.Dir(beyondLink), path) },
		"or a file":           func(path string) error { return os.WriteFile(path, nil, 0o600) },
	}
	if os.Geteuid() == 0 {
		plants["belongs to user 12345"] = func(path string) error { return errors.Join(os.Mkdir(path, 0o700), os.Chown(path, 12345, 12345)) }
	}
	dir := t.TempDir()
	db := open(t, dir)
	folder := filepath.Join(dir, folderName)
	for complaint, plant := range plants {
		expect.OK(t, plant(folder))
		_, err := Dial(t.Context(), dir)
		expect.ErrorText(t, err, complaint)

		server, _ := connect(t, db, dir) // the listener replaces it
		info, err := os.Lstat(folder)
		expect.OK(t, err)
		expect.Equal(t, info.Mode(), os.ModeDir|0o700)
		expect.OK(t, server.Close())
	}
	_, err := os.Stat(beyondLink)
	expect.OK(t, err)
}

func TestAConnEndsWithTheListenerThatItReached(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	server, old := connect(t, db, dir)
	expect.OK(t, errors.Join(server.Close(), db.Close()))
	connect(t, open(t, dir), dir)
	_, err := echo.Call(t.Context(), old, sample{})
	expect.Error(t, err, errs.Closed, "may be another")
}

type report struct{ Fine, Failed error }

var reportErrors = DefineWithErrors("test.Report", func(context.Context, *streambed.DB, None) (report, error) {
	return report{Failed: errs.New(errs.Corrupt, "it is damaged")}, nil
}, func(r *report) []*error { return []*error{&r.Fine, &r.Failed} })

func TestErrorsInsideAResultKeepTheirKinds(t *testing.T) {
	_, conn := connectNew(t)
	got, err := reportErrors.Call(t.Context(), conn, None{})
	expect.OK(t, errors.Join(err, got.Fine))
	expect.Error(t, got.Failed, errs.Corrupt, "it is damaged")
}
