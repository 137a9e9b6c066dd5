package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// yesFlag gives a command that calls confirm the flag --yes.
func (c *cli) yesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask first")
}

// confirm returns nil if the user agrees to what the format describes, which
// completes the sentence "In DIRECTORY, this will ...". With no terminal to ask on, only --yes agrees.
func (c *cli) confirm(ctx context.Context, format string, args ...any) error {
	if c.yes {
		return nil
	}
	where := oneLine(c.where())
	action := oneLine(fmt.Sprintf(format, args...))
	if !isTerminal(c.stdin) {
		return fmt.Errorf("in %s, this would %s; add --yes to go ahead", where, action)
	}
	fmt.Fprintf(c.stderr, "In %s, this will %s. Go ahead? [y/N] ", where, action)
	answers := make(chan string, 1)
	go func() { // a read of the terminal cannot be cancelled
		answer, _ := bufio.NewReader(c.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(c.stderr)
		return ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	}
}

// changedMeanwhile is the error of a change whose question is no longer true. What is plural.
func changedMeanwhile(what string) error {
	return fmt.Errorf("%s changed while the command ran, so it has done nothing; run it again", oneLine(what))
}
