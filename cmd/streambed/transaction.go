package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/jsonview"
)

func transactionCommand(c *cli) *cobra.Command {
	return commandGroup("transaction", "List and abort the transactions that Kafka clients have open",
		transactionListCommand(c), transactionAbortCommand(c))
}

func transactionListCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the open transactions, with the topics whose readers wait for them",
		Example:           "  streambed transaction list",
		Args:              argsOfUse,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return c.read(cmd.Context(), func(service *admin.Service) error {
			open, err := service.Transactions(cmd.Context())
			if err != nil {
				return err
			}
			return printList(c, mapped(open, jsonview.TransactionOf), *asJSON, "There are no open transactions.", printTransactions)
		})
	}
	return cmd
}

func printTransactions(w io.Writer, open []jsonview.Transaction) error {
	inSeconds := func(millis int64) string {
		return (time.Duration(millis) * time.Millisecond).Truncate(time.Second).String()
	}
	g := newGrid(w, "TRANSACTION", "AGE", "TIMEOUT", "TOPICS", "GROUPS")
	for _, t := range open {
		timeout := inSeconds(t.TimeoutMillis)
		if t.Aborting {
			timeout = "aborting"
		}
		g.row(t.ID, inSeconds(t.AgeMillis), timeout, strings.Join(t.Topics, ", "), strings.Join(t.Groups, ", "))
	}
	return g.flush()
}

func transactionAbortCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "abort ID",
		Short: "Abort a transaction, so that readers can go on",
		Long: `Abort the open transaction of the Kafka producer with a transactional id, so that readers can go on.
Its records are removed, and its producer is fenced: that must be started again.`,
		Example: "  streambed transaction abort payments-7 --yes",
		Args:    argsOfUse,
		ValidArgsFunction: completeArgs(c.completeNames(func(ctx context.Context, service *admin.Service) ([]string, error) {
			open, err := service.Transactions(ctx)
			return mapped(open, func(t streambed.KafkaTransaction) string { return t.ID }), err
		})),
	}
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return c.abortTransaction(cmd.Context(), args[0]) }
	return cmd
}

// findTransaction returns an id's newest open transaction. Any earlier one is being aborted.
func findTransaction(ctx context.Context, service *admin.Service, id string) (_ streambed.KafkaTransaction, found bool, _ error) {
	open, err := service.Transactions(ctx)
	for _, t := range slices.Backward(open) {
		if t.ID == id {
			return t, true, nil
		}
	}
	return streambed.KafkaTransaction{}, false, err
}

func (c *cli) abortTransaction(ctx context.Context, id string) error {
	var asked streambed.KafkaTransaction
	check := func(service *admin.Service) error {
		t, found, err := findTransaction(ctx, service, id)
		if !found {
			return cmp.Or(err, fmt.Errorf("there is no open transaction %s; list them with: %s", oneLine(id), c.suggest("transaction list", nil)))
		}
		asked = t
		topics := cmp.Or(strings.Join(t.Topics, ", "), "no topic")
		return c.confirm(ctx, "abort transaction %s, remove its records from %s, and fence its producer", id, topics)
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		now, found, err := findTransaction(ctx, service, id)
		if err != nil {
			return err
		}
		if found && !now.Aborting && now.Began.After(asked.Began) {
			return changedMeanwhile("the transactions of " + id)
		}
		err = c.busy("Aborting "+oneLine(id), func() error { return service.AbortTransaction(ctx, id) })
		// A directory that is opened for writing aborts by itself what is overdue.
		wasDue := asked.Aborting || asked.Age >= asked.Timeout
		switch {
		case errors.Is(err, streambed.ErrNotFound) && (isHeld(service) || !wasDue):
			return fmt.Errorf("transaction %s ended while the command ran, so it has done nothing", oneLine(id))
		case err != nil && !errors.Is(err, streambed.ErrNotFound):
			return err
		}
		c.say("Aborted transaction %s in %s.", oneLine(id), c.where())
		return nil
	})
}
