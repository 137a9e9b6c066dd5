package main

import (
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/suites/testdb"
)

func init() { fixtures["transaction"] = buildTransaction }

// buildTransaction leaves a transaction open, with a record before and after its own.
func buildTransaction(ctx context.Context, db *streambed.DB) error {
	p, err := testdb.NewTransactor(ctx, db, "payer")
	if err != nil {
		return err
	}
	return errors.Join(
		writeMessages(ctx, db, textTopic("payments"), textMessage{Value: "before"}),
		p.Write(ctx, "payments", "open"),
		p.Move(ctx, "billing", "payments", 1),
		writeMessages(ctx, db, textTopic("payments"), textMessage{Value: "after"}))
}
