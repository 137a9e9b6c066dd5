package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// commands lists the commands in the order that help shows them.
var commands = []func(*cli) *cobra.Command{
	produceCommand,
	consumeCommand,
	topicCommand,
	groupCommand,
	tableCommand,
	transactionCommand,
	serveCommand,
	mirrorCommand,
	statsCommand,
	compactCommand,
	eraseCommand,
	backupCommand,
	verifyCommand,
	salvageCommand,
}

const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// A cli is one run of the program: what every command shares.
type cli struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	lastLine       statusLine // of stderr

	dirFlag string
	yes     bool
}

func init() { cobra.EnableCommandSorting = false }

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "streambed",
		Short: "Load, read and look after a Streambed database",
		Long: `Load, read and look after a Streambed database.

Name the database's directory with --dir or STREAMBED_DIR. If a program has it open and has called
admin.Listen, as 'streambed serve' does, the commands work through that program.
Data goes to standard output, and messages to standard error.`,
		Example: `  export STREAMBED_DIR=data
  streambed produce flights flights.csv --key origin
  streambed consume flights --last 10
  streambed serve`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetIn(c.stdin)
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	root.PersistentFlags().StringVarP(&c.dirFlag, "dir", "d", "", "the database's `directory` (default $STREAMBED_DIR)")
	must(root.MarkPersistentFlagDirname("dir"))
	for _, newCommand := range commands {
		root.AddCommand(newCommand(c))
	}
	return root
}

// run carries out a command line, reports its error, and returns the exit code.
func (c *cli) run(ctx context.Context, args []string) int {
	c = &cli{stdin: c.stdin, stdout: newOutput(ctx, c.stdout), stderr: newOutput(ctx, c.stderr)}
	root := c.root()
	began := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return refuseEmptyFlags(cmd, args) }
	trackStart(root, &began)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil, isClosedPipe(err):
		return exitOK
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		c.report(err)
		return exitInterrupted
	case !began || errors.As(err, new(usageError)):
		c.report(err)
		c.say("See '%s --help'.", cmd.CommandPath())
		return exitUsage
	}
	c.report(err)
	return exitFailed
}

// trackStart sets began when a command's own code starts. An error before that comes from
// cobra, and is about the command line.
func trackStart(cmd *cobra.Command, began *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*began = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		trackStart(sub, began)
	}
}

// commandGroup returns a command that has only subcommands. Left to itself, cobra would
// answer a misspelt one with help and success.
func commandGroup(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("%s has no command %q; did you mean %s?", name, args[0], strings.Join(near, " or "))
			}
			return usagef("%s has no command %q", name, args[0])
		},
	}
	cmd.AddCommand(members...)
	return cmd
}

// argsOfUse checks a command's arguments against its Use, such as "produce TOPIC [FILE]".
func argsOfUse(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) > len(names):
		return fmt.Errorf("%q is one argument too many: %s", args[len(names)], cmd.UseLine())
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s is missing: %s", names[len(args)], cmd.UseLine())
	}
	return refuseEmptyArgs(names, args)
}

// must is for mistakes in the definition of a command, which every test would meet.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
