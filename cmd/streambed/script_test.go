package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
)

// heldVariable makes the test's streambed find its directory held by a program that listens.
const heldVariable = "STREAMBED_TEST_HELD"

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"streambed": mainOfTest}) }

// mainOfTest is main. With heldVariable set, it first opens the command's database and listens,
// as a program would. The lock then leaves the command no way in but the socket. The database
// is held for one command at a time, since scripts also open it themselves.
func mainOfTest() {
	retryFor = 4 * retryEvery // no script frees a directory while a command waits for it
	code := func() int {
		if os.Getenv(heldVariable) != "" {
			defer holdDirectoryOf(os.Args[1:])()
		}
		return runProcess()
	}()
	os.Exit(code)
}

func holdDirectoryOf(args []string) (release func()) {
	needsFree := regexp.MustCompile(`^(salvage|serve|mirror pull|mirror push)\b`)
	dir := os.Getenv(dirVariable)
	if i := slices.Index(args, "--dir"); i >= 0 && i+1 < len(args) {
		dir = args[i+1]
	}
	if _, err := os.Stat(filepath.Join(dir, "STREAMBED")); err != nil || needsFree.MatchString(strings.Join(args, " ")) {
		return func() {}
	}
	db, err := command.OpenWithoutCleaning(dir) // a cleaner would race with what scripts expect to find
	if errors.Is(err, streambed.ErrInUse) {
		return func() {}
	}
	must(err)
	_, err = admin.Listen(db)
	must(err)
	return func() { must(db.Close()) }
}

// fixtures are what the script command "build NAME" can put into the database in
// $STREAMBED_DIR, through the library. A test file adds its own in an init function.
var fixtures = map[string]func(context.Context, *streambed.DB) error{}

// scriptCommands are the commands that scripts have beside testscript's. A test
// file adds its own in an init function.
var scriptCommands = map[string]func(ts *testscript.TestScript, negated bool, args []string){
	"build": scriptBuild,
	"exits": scriptExits,
}

// TestScript runs testdata/script/*.txtar, each with STREAMBED_DIR set to $WORK/db. They run once
// with the directory free, and once with it held, which the condition [held] tells.
func TestScript(t *testing.T) {
	for name, held := range map[string]bool{"free": false, "held": true} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && !held {
				t.Skip("a held directory takes the same calls, and the socket too")
			}
			t.Parallel()
			testscript.Run(t, testscript.Params{
				Dir:                 filepath.Join("testdata", "script"),
				Cmds:                scriptCommands,
				RequireExplicitExec: true,
				Condition: func(condition string) (bool, error) {
					if condition != "held" {
						return false, errors.New("there is no condition " + condition)
					}
					return held, nil
				},
				Setup: func(env *testscript.Env) error {
					env.Setenv(dirVariable, filepath.Join(env.WorkDir, "db"))
					env.Setenv("GORACE", "atexit_sleep_ms=0")
					if held {
						env.Setenv(heldVariable, "yes")
					}
					return nil
				},
			})
		})
	}
}

func scriptBuild(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 1 || fixtures[args[0]] == nil {
		ts.Fatalf("usage: build FIXTURE")
	}
	db, err := streambed.Open(ts.MkAbs(ts.Getenv(dirVariable)), nil)
	ts.Check(err)
	ts.Check(errors.Join(fixtures[args[0]](context.Background(), db), db.Close()))
}

// scriptExits is exec for a program that must end with a given code: "exits 2 streambed nonsense".
func scriptExits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM [ARGUMENT...]")
	}
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		code = exit.ExitCode()
		err = nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d, want %s", code, args[0])
	}
}
