package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
)

type textMessage = streambed.Message[string, string]

func textTopic(name string) streambed.Topic[string, string] {
	return streambed.Topic[string, string]{Name: name}
}

// A program has a database open, and lets the command in.
type program struct {
	t   *testing.T
	db  *streambed.DB
	dir string
}

func startProgram(t *testing.T, dir string, opts *streambed.Options) *program {
	t.Helper()
	db, err := streambed.Open(dir, opts)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, db.Close()) })
	_, err = admin.Listen(db)
	expect.OK(t, err)
	return &program{t: t, db: db, dir: dir}
}

// A running is a command whose output is read only as the test asks for it.
type running struct {
	t         *testing.T
	output    *bufio.Reader
	interrupt func()
	done      chan struct{}
	code      int             // set before done is closed
	messages  strings.Builder // complete once done is closed
}

func (p *program) start(line string, stdin io.Reader) *running {
	ctx, interrupt := context.WithCancel(p.t.Context())
	output, stdout := io.Pipe()
	r := &running{t: p.t, output: bufio.NewReader(output), interrupt: interrupt, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		c := &cli{stdin: stdin, stdout: stdout, stderr: &r.messages}
		r.code = c.run(ctx, append(strings.Fields(line), "--dir", p.dir))
		_ = stdout.Close()
	}()
	return r
}

func (r *running) expectLines(want ...string) {
	r.t.Helper()
	for _, line := range want {
		got, err := r.output.ReadString('\n')
		if err != nil {
			<-r.done
			r.t.Fatalf("it ended before %q: %s", line, &r.messages)
		}
		expect.Equal(r.t, got, line+"\n")
	}
}

// expectEnd waits for the command, and returns the rest of its output.
func (r *running) expectEnd(code int, message string) string {
	r.t.Helper()
	rest, err := io.ReadAll(r.output)
	expect.OK(r.t, err)
	<-r.done
	if r.code != code || !strings.Contains(r.messages.String(), message) {
		r.t.Fatalf("it ended with %d: %s\nwant %d: %s", r.code, &r.messages, code, message)
	}
	return string(rest)
}

func TestFollowingSeesNewCodecsAndPartitionsUntilTheProgramCloses(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), nil)
	numbers := streambed.Topic[string, int64]{Name: "numbers"}
	type message = streambed.Message[string, int64]
	expect.OK(t, p.db.CreateTopic(t.Context(), "numbers", streambed.TopicConfig{}))
	follower := p.start("consume numbers --follow --key ada", nil)
	testdb.Write(t, p.db, numbers, message{Key: "ada", Value: 1}, message{Key: "bob", Value: 2})
	follower.expectLines("1")

	expect.OK(t, p.db.AddPartitions(t.Context(), "numbers", 2))
	testdb.Write(t, p.db, numbers, message{Key: "ada", Value: 3, To: partition.At(1)}, message{Key: "ada", Value: 4, To: partition.At(0)})
	follower.expectLines("3", "4")

	expect.OK(t, p.db.Close())
	expect.Equal(t, follower.expectEnd(exitOK, "has closed it"), "")
}

func TestAFollowingGroupCommitsAsItGoes(t *testing.T) {
	t.Parallel()
	p := startProgram(t, built(t, buildLetters), nil)
	follower := p.start("consume single --follow --group g", nil)
	follower.expectLines("a", "b", "c", "d", "e", "f")
	testdb.Write(t, p.db, textTopic("single"), textMessage{Value: "g"})
	follower.expectLines("g")
	info, err := p.db.DescribeGroup("g")
	expect.OK(t, err)
	if committed := info.Partitions[0].Committed; committed < 6 {
		t.Errorf("the group is at %d, though it has printed a later pass", committed)
	}
	follower.interrupt()
	follower.expectEnd(exitOK, "")
	expect.Equal(t, p.start("consume single --group g", nil).expectEnd(exitOK, ""), "")
}

func TestFollowingFailsOnceTheTopicIsDeleted(t *testing.T) {
	t.Parallel()
	p := startProgram(t, built(t, buildLetters), nil)
	follower := p.start("consume single --follow --last 1", nil)
	follower.expectLines("f")
	expect.OK(t, p.db.DeleteTopic(t.Context(), "single"))
	follower.expectEnd(exitFailed, "deleted")
}

func TestAStalledReaderCostsTheProgramNothing(t *testing.T) {
	t.Parallel()
	p := startProgram(t, built(t, buildNumbers), nil)
	overtaken := p.start("consume numbers --group g", nil)
	overtaken.expectLines("0")
	cutOff := p.start("consume numbers", nil)
	cutOff.expectLines("0")

	// Erase waits for neither, and the group is free.
	expect.OK(t, textTopic("numbers").Erase(t.Context(), p.db, "7"))
	expect.OK(t, p.db.ResetGroup(t.Context(), "g", "numbers", streambed.Latest()))
	overtaken.expectEnd(exitFailed, "group g was moved")
	info, err := p.db.DescribeGroup("g")
	expect.OK(t, err)
	expect.Equal(t, info.Lag(), 0)

	expect.OK(t, p.db.Close())
	cutOff.expectEnd(exitFailed, "was lost")
}

func TestAGroupInUseIsLeftAlone(t *testing.T) {
	t.Parallel()
	p := startProgram(t, built(t, buildLetters), nil)
	c, err := consumer.New(p.db, textTopic("letters"), &consumer.Options{Group: "readers"})
	expect.OK(t, err)
	_, err = c.Poll(t.Context())
	expect.OK(t, err)
	for _, line := range []string{"consume letters --group readers", "group reset readers letters --to latest", "group delete readers"} {
		expect.Equal(t, p.start(line, nil).expectEnd(exitFailed, "group readers is in use"), "")
	}
	if list := p.start("group list", nil).expectEnd(exitOK, ""); !strings.Contains(list, "1 member") {
		t.Errorf("the list is %s", list)
	}
}

func TestAReadOnlyProgramLetsTheCommandOnlyRead(t *testing.T) {
	t.Parallel()
	p := startProgram(t, built(t, buildLetters), &streambed.Options{ReadOnly: true})
	expect.Equal(t, p.start("consume single --last 1", nil).expectEnd(exitOK, ""), "f\n")
	for _, line := range []string{"produce t", "topic create t", "topic delete single", "consume single --group g", "consume single -f -g g"} {
		expect.Equal(t, p.start(line, strings.NewReader("a\n")).expectEnd(exitFailed, "open read-only"), "")
	}
}

func TestAKilledLoadFromAPipeHasLoadedWhatItRead(t *testing.T) {
	t.Parallel()
	p := startProgram(t, built(t, buildLetters), nil)
	follower := p.start("consume single --follow --offset 6 --count 2", nil)
	cmd := exec.Command("streambed", "produce", "single", "--format", "lines", "--dir", p.dir)
	input, err := cmd.StdinPipe()
	expect.OK(t, err)
	expect.OK(t, cmd.Start())
	defer func() { _ = cmd.Wait() }()
	defer func() { _ = cmd.Process.Kill() }()
	_, err = io.WriteString(input, "g\n")
	expect.OK(t, err)
	follower.expectLines("g")
	expect.OK(t, cmd.Process.Kill())

	p.start("produce single --format lines", strings.NewReader("h\n")).expectEnd(exitOK, "Loaded 1 record")
	follower.expectLines("h")
	follower.expectEnd(exitOK, "")
}

func TestALoadThatWaitsForInputReportsARefusedRecord(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), nil)
	input, typing := io.Pipe()
	defer typing.Close()
	load := p.start("produce t --format lines --max-record-bytes 4", input)
	_, err := io.WriteString(typing, "ok\ntoo long\n")
	expect.OK(t, err)
	load.expectEnd(exitFailed, "line 2: ")
	testdb.ExpectValues(t, p.db, "t", "ok")
}

func TestLoadsAtTheSameTimeWriteEachRecordOnce(t *testing.T) {
	t.Parallel()
	const files, lines, commandsPerFile = 3, 2000, 3
	p := startProgram(t, t.TempDir(), nil)
	var commands []string
	for file := range files {
		var text strings.Builder
		for line := range lines {
			fmt.Fprintf(&text, "%d-%d\n", file, line)
		}
		path := filepath.Join(t.TempDir(), itoa(file)+".log")
		expect.OK(t, os.WriteFile(path, []byte(text.String()), 0o600))
		commands = append(commands, "produce t "+path)
	}
	var loads sync.WaitGroup
	for i := range files * commandsPerFile {
		loads.Go(func() {
			load := p.start(commands[i%files], nil)
			<-load.done
			if load.code != exitOK && !strings.Contains(load.messages.String(), "another command is loading") {
				t.Errorf("a load ended with %d: %s", load.code, &load.messages)
			}
		})
	}
	loads.Wait()
	seen := map[string]bool{}
	for r, err := range textTopic("t").ScanAll(t.Context(), p.db) {
		expect.OK(t, err)
		if seen[r.Value] {
			t.Fatalf("%s was loaded twice", r.Value)
		}
		seen[r.Value] = true
	}
	expect.Equal(t, len(seen), files*lines)
}
