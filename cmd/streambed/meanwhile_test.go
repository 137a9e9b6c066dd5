package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
)

// A slowUser is a terminal that answers yes, but only after something else has happened.
type slowUser struct {
	*os.File
	asked, answer chan struct{}
}

func (u slowUser) Read(p []byte) (int, error) {
	close(u.asked)
	<-u.answer
	return copy(p, "y\n"), nil
}

// ask runs a command, and calls meanwhile while its question is open.
func (p *program) ask(line string, meanwhile func()) *running {
	p.t.Helper()
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil || !isTerminal(terminal) {
		p.t.Skip("there is no terminal to ask on")
	}
	p.t.Cleanup(func() { expect.OK(p.t, terminal.Close()) })
	user := slowUser{File: terminal, asked: make(chan struct{}), answer: make(chan struct{})}
	r := p.start(line, user)
	select {
	case <-user.asked:
	case <-r.done:
		p.t.Fatalf("%s did not ask: %s", line, &r.messages)
	}
	meanwhile()
	close(user.answer)
	return r
}

func (p *program) write(topic string, values ...string) {
	p.t.Helper()
	testdb.Write(p.t, p.db, textTopic(topic), mapped(values, func(v string) textMessage { return textMessage{Key: "x", Value: v} })...)
}

func (p *program) committed(group string) int64 {
	p.t.Helper()
	info, err := p.db.DescribeGroup(group)
	expect.OK(p.t, err)
	return info.Partitions[0].Committed
}

// restore puts another database at the program's path, with a topic of the same name and ID.
func restore(t *testing.T, dir string) {
	t.Helper()
	p := startProgram(t, t.TempDir(), nil)
	p.write("t", "restored")
	expect.OK(t, p.db.Close())
	expect.OK(t, os.Rename(dir, filepath.Join(t.TempDir(), "old")))
	expect.OK(t, os.Rename(p.dir, dir))
}

func TestALoadDoesNotGoOnIntoAnotherDatabase(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), nil)
	p.write("t", "a")
	follower := p.start("consume t --follow --offset 1 --count 1", nil)
	input, typing := io.Pipe()
	load := p.start("produce t --format lines", input)
	_, err := io.WriteString(typing, "b\n")
	expect.OK(t, err)
	follower.expectLines("b")

	expect.OK(t, p.db.Close())
	restore(t, p.dir)
	p = startProgram(t, p.dir, nil)
	_, _ = io.WriteString(typing, "c\n")
	expect.OK(t, typing.Close())
	load.expectEnd(exitFailed, "has closed it")
	testdb.ExpectValues(t, p.db, "t", "restored")
}

func TestAnAnswerDoesNotApplyToAnotherDatabase(t *testing.T) {
	t.Parallel()
	for _, held := range []bool{true, false} {
		p := startProgram(t, t.TempDir(), nil)
		p.write("t", "a")
		if !held {
			expect.OK(t, p.db.Close())
		}
		var next *program
		p.ask("topic delete t", func() {
			expect.OK(t, p.db.Close())
			restore(t, p.dir)
			if held {
				next = startProgram(t, p.dir, nil)
			}
		}).expectEnd(exitFailed, map[bool]string{true: "may be another", false: "was replaced"}[held])
		if !held {
			next = startProgram(t, p.dir, nil)
		}
		testdb.ExpectValues(t, next.db, "t", "restored")
	}
}

func TestAnAnswerDoesNotApplyToAnotherTopic(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), nil)
	p.write("t", "a")
	for _, line := range []string{"topic delete t", "topic trim t --all", "topic alter t --retain-for 1h", "erase t x", "group reset g t --to latest"} {
		p.ask(line, func() {
			expect.OK(t, p.db.DeleteTopic(t.Context(), "t"))
			p.write("t", "new")
		}).expectEnd(exitFailed, "topic t was deleted while")
		testdb.ExpectValues(t, p.db, "t", "new")
	}
}

func TestAChangeDoesWhatItsQuestionSaid(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), nil)
	p.write("t", "a", "b", "c")
	p.ask("group reset g t --to latest", func() { p.write("t", "d", "e") }).expectEnd(exitOK, "skip 3")
	expect.Equal(t, p.committed("g"), 3)

	moveTo := func(offset int64) func() {
		return func() { expect.OK(t, p.db.ResetGroup(t.Context(), "g", "t", streambed.AtOffset(offset))) }
	}
	p.ask("group reset g t --to latest", moveTo(0)).expectEnd(exitFailed, "group g was moved")
	p.ask("group delete g", moveTo(1)).expectEnd(exitFailed, "changed while the command ran")
	expect.Equal(t, p.committed("g"), 1)

	p.ask("topic alter t --retain-for 1h", func() {
		expect.OK(t, p.db.ConfigureTopic(t.Context(), "t", func(c *streambed.TopicConfig) { c.RetainFor = 99 * time.Hour }))
	}).expectEnd(exitFailed, "changed while the command ran")

	p.ask("erase t x", func() { p.write("t", "f") }).expectEnd(exitOK, "Erased 6 records")
}

func TestAClosingProgramTakesAFollowersLastCommit(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), nil)
	p.write("t", "a")
	follower := p.start("consume t --follow --group g", nil)
	follower.expectLines("a")
	p.write("t", "b")
	p.write("t", "c")
	// The follower's output is not read, so it cannot commit, until the program has begun to close.
	other := p.start("consume t --follow --last 1", nil)
	other.expectLines("c")
	closed := make(chan error)
	go func() { closed <- p.db.Close() }()
	other.expectEnd(exitOK, "has closed it")
	expect.Equal(t, follower.expectEnd(exitOK, "has closed it"), "b\nc\n")
	expect.OK(t, <-closed)
	expect.Equal(t, p.start("consume t --group g", nil).expectEnd(exitOK, ""), "")
}

func TestAFollowerThatIsCutShortSaysSo(t *testing.T) {
	t.Parallel()
	p := startProgram(t, built(t, buildNumbers), nil)
	follower := p.start("consume numbers --follow", nil)
	follower.expectLines("0")
	expect.OK(t, p.db.Close())
	follower.expectEnd(exitFailed, "printed")
}

func TestFollowersLeaveRoomForOtherCommands(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), nil)
	p.write("t", "a")
	for range 32 {
		p.start("consume t --follow", nil).expectLines("a")
	}
	p.start("consume t --follow", nil).expectEnd(exitFailed, "32 followers already")
	for _, line := range []string{"topic list", "consume t", "backup " + t.TempDir()} {
		p.start(line, nil).expectEnd(exitOK, "")
	}
}

func TestACommandWaitsAMomentForTheDirectory(t *testing.T) {
	t.Parallel()
	p := &program{t: t, dir: built(t, buildLetters)}
	commands := make([]*running, 4)
	for i := range commands {
		commands[i] = p.start("topic create t"+itoa(i), nil)
	}
	for _, c := range commands {
		c.expectEnd(exitOK, "Created")
	}
}

func TestAPipeOnOneFreeDirectoryIsExplained(t *testing.T) {
	t.Parallel()
	p := &program{t: t, dir: built(t, buildNumbers)}
	reader := p.start("consume numbers", nil)
	reader.expectLines("0")
	input, output, err := os.Pipe()
	expect.OK(t, err)
	defer input.Close()
	_, err = io.Copy(output, strings.NewReader("a\n"))
	expect.OK(t, errors.Join(err, output.Close()))
	p.start("produce t --format lines", input).expectEnd(exitFailed, "Two commands in one pipe")
	reader.expectEnd(exitOK, "")
}
