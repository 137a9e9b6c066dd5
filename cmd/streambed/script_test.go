package main

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/streambed/streambed"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"streambed": main}) }

// fixtures are what the script command "build NAME" can put into the database in
// $STREAMBED_DIR, through the library. A test file adds its own in an init function.
var fixtures = map[string]func(context.Context, *streambed.DB) error{}

// scriptCommands are the commands that scripts have beside testscript's. A test
// file adds its own in an init function.
var scriptCommands = map[string]func(ts *testscript.TestScript, negated bool, args []string){
	"build": scriptBuild,
	"exits": scriptExits,
}

// TestScript runs testdata/script/*.txtar, each with STREAMBED_DIR set to $WORK/db.
func TestScript(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		Cmds:                scriptCommands,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv(dirVariable, filepath.Join(env.WorkDir, "db"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	})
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
