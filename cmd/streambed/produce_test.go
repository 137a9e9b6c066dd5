package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/cmd/streambed/internal/load"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
)

func init() {
	scriptCommands["resave"] = scriptResave
	scriptCommands["loaded"] = scriptLoaded
	scriptCommands["markload"] = scriptMarkLoad
	fixtures["produce-typed"] = func(ctx context.Context, db *streambed.DB) error {
		return db.Update(ctx, func(tx *streambed.Tx) error {
			return errors.Join(
				streambed.Topic[int64, string]{Name: "by-id"}.Append(tx, 1, "one"),
				streambed.Topic[string, int16]{Name: "counts"}.Append(tx, "a", 1),
				streambed.Topic[string, []string]{Name: "packed"}.Append(tx, "a", []string{"b"}))
		})
	}
}

// scriptResave is "resave FROM TO STEP...", which saves a text as another program would.
func scriptResave(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	for _, step := range args[2:] {
		var err error
		switch step {
		case "bom":
			text = "\ufeff" + text
		case "crlf":
			text = strings.ReplaceAll(text, "\n", "\r\n")
		case "cr":
			text = strings.ReplaceAll(text, "\n", "\r")
		case "chop":
			text = strings.TrimRight(text, "\r\n")
		case "long":
			text = strings.ReplaceAll(text, "LONG", strings.Repeat("x", 1<<20))
		case "utf-16le":
			text, err = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(text)
		case "utf-16be":
			text, err = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().String(text)
		case "windows-1252":
			text, err = charmap.Windows1252.NewEncoder().String(text)
		case "gzip":
			var zipped bytes.Buffer
			w := gzip.NewWriter(&zipped)
			_, err = w.Write([]byte(text))
			err = errors.Join(err, w.Close())
			text = zipped.String()
		default:
			ts.Fatalf("unknown step %s", step)
		}
		ts.Check(err)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(text), 0o666))
}

// scriptLoaded is "loaded TOPIC [-times]", which prints a topic's codecs and stored bytes.
func scriptLoaded(ts *testscript.TestScript, _ bool, args []string) {
	db, err := streambed.Open(ts.MkAbs(ts.Getenv(dirVariable)), &streambed.Options{ReadOnly: true})
	ts.Check(err)
	defer db.Close()
	info, err := db.DescribeTopic(args[0])
	ts.Check(err)
	fmt.Fprintln(ts.Stdout(), info.KeyCodec, info.ValueCodec)
	show := func(text string, absent bool) string {
		if absent {
			return "-"
		}
		return strings.ReplaceAll(oneLine(text), strings.Repeat("x", 1<<20), "LONG")
	}
	for p := range info.Partitions {
		for r, err := range (streambed.Topic[string, string]{Name: args[0]}).Scan(context.Background(), db, streambed.Position{Partition: p}) {
			ts.Check(err)
			if len(args) > 1 {
				fmt.Fprint(ts.Stdout(), r.Time.Format(time.RFC3339Nano), " ")
			}
			fmt.Fprintln(ts.Stdout(), p, show(r.Key, r.NoKey), show(r.Value, r.Tombstone))
		}
	}
}

// scriptMarkLoad is "markload TOPIC NAME FILE ended|unfinished", which loads a table as
// format 1 recorded it: under a producer that is named after the file's name alone.
func scriptMarkLoad(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	db, err := streambed.Open(ts.MkAbs(ts.Getenv(dirVariable)), nil)
	ts.Check(err)
	defer db.Close()
	rows, err := load.Open(ctx, strings.NewReader(ts.ReadFile(args[2])), load.Options{Format: load.CSV})
	ts.Check(err)
	defer rows.Close()
	var (
		tally    loadTally
		messages []rawMessage
	)
	for r, err := rows.Next(); err == nil; r, err = rows.Next() {
		tally.add(r)
		messages = append(messages, rawMessage{NoKey: true, Value: bytes.Clone(r.Value)})
	}
	mark := tally.mark()
	if args[3] == "ended" {
		mark |= markEnded
	}
	p, err := producer.New(db, streambed.Topic[[]byte, []byte]{Name: args[0]}, &producer.Options{Name: format1Prefix(args[1]) + "1"})
	ts.Check(err)
	_, err = p.EnqueueNumbered(ctx, int64(mark), messages...)
	ts.Check(errors.Join(err, p.Close()))
}

func TestProduceResumesAfterASignal(t *testing.T) {
	t.Run("free", func(t *testing.T) { testResumingAfterSignals(t, false) })
	t.Run("held", func(t *testing.T) { testResumingAfterSignals(t, true) })
}

func testResumingAfterSignals(t *testing.T, held bool) {
	t.Parallel()
	const rows, stops = 120_000, 4
	var text strings.Builder
	for i := range rows {
		if i%(rows/stops) == 0 { // each repeat of the header gets a note, which tells how far a load is
			text.WriteString("id,name\n")
		}
		fmt.Fprintf(&text, "%d,row %[1]d\n", i)
	}
	dir := t.TempDir()
	file := filepath.Join(t.TempDir(), "rows.csv")
	expect.OK(t, os.WriteFile(file, []byte(text.String()), 0o666))
	type row struct {
		ID   int `json:"id,string"`
		Name string
	}
	var program *program
	if held {
		program = startProgram(t, dir, nil)
	}
	stored := func() (n int) {
		var db *streambed.DB
		if held {
			db = program.db
		} else {
			var err error
			db, err = openReadOnly(dir)
			expect.OK(t, err)
			defer db.Close()
		}
		for r, err := range (streambed.Topic[string, row]{Name: "rows", Value: codec.JSON[row]()}).Scan(t.Context(), db, streambed.Position{}) {
			if err != nil || r.Key != strconv.Itoa(n) || r.Value != (row{n, "row " + r.Key}) {
				t.Fatalf("record %d is %+v, %v", n, r, err)
			}
			n++
		}
		return n
	}
	produce := func() *exec.Cmd {
		return exec.Command("streambed", "produce", "rows", file, "--dir", dir, "--key", "id")
	}

	cutShort := false
	for i, signal := range []os.Signal{os.Kill, os.Interrupt, os.Kill} {
		if runtime.GOOS == "windows" {
			signal = os.Kill
		}
		cmd := produce()
		stderr, err := cmd.StderrPipe()
		expect.OK(t, errors.Join(err, cmd.Start()))
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if strings.Contains(lines.Text(), fmt.Sprintf("line %d repeats", (i+1)*(rows/stops+1)+1)) {
				_ = cmd.Process.Signal(signal) // it may have finished
			}
		}
		err = cmd.Wait()
		n := stored()
		t.Logf("%v: %v, with %d records", signal, err, n)
		cutShort = cutShort || n > 0 && n < rows
	}
	if !cutShort {
		t.Error("no signal came in the middle of a load")
	}
	if output, err := produce().CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if n := stored(); n != rows {
		t.Errorf("the topic has %d records, want %d", n, rows)
	}
}

func TestLoadMarksKeepTheirStoredForm(t *testing.T) {
	var tally loadTally
	tally.add(load.Record{Key: []byte("k"), Value: []byte("v"), Time: time.UnixMilli(5)})
	tally.add(load.Record{Value: []byte("w")})
	const want = "streambed produce 32f29f33d51165a6808e62cc3dfe85d0 2 679964199"
	if got := fmt.Sprint(format1Prefix("in/a.csv.gz"), "2 ", int64(tally.mark()|markEnded)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
