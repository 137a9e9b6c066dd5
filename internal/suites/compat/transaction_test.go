package compat_test

import (
	"errors"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
)

const transacted = "transacted"

// writeTransactions leaves an id whose transaction is committed, and two whose transactions are open.
func (db database) writeTransactions() {
	ctx := db.t.Context()
	expect.OK(db.t, db.CreateTopic(ctx, transacted, config{}))
	for _, id := range []string{"done", "prepared", "abandoned"} {
		p, err := testdb.NewTransactor(ctx, db.DB, id)
		expect.OK(db.t, err)
		expect.OK(db.t, errors.Join(p.Write(ctx, transacted, id), p.Move(ctx, id, transacted, 1)))
		if id == "done" {
			expect.OK(db.t, p.End(ctx, true))
		}
	}
}

// transactionsText has no line for a database without open transactions.
func transactionsText(stats streambed.Stats) (lines []string) {
	for _, t := range stats.Transactions {
		lines = append(lines, fmt.Sprintf("transaction %s is open for %v, in topics %v and groups %v", t.ID, t.Timeout, t.Topics, t.Groups))
	}
	return lines
}

// resumeTransactions commits one of the open transactions, and has a new producer take the other ids.
func (db database) resumeTransactions() (lines []string) {
	ctx := db.t.Context()
	prepared, _, err := access.Engine(db.DB).Transactions().Describe(ctx, "prepared")
	expect.OK(db.t, err)
	expect.OK(db.t, testdb.ResumeTransactor(db.DB, prepared.ID, prepared.Producer).End(ctx, true))
	for _, id := range []string{"done", "abandoned"} {
		p, err := testdb.NewTransactor(ctx, db.DB, id)
		expect.OK(db.t, err)
		lines = append(lines, fmt.Sprintf("id %s has epoch %d", id, p.Producer.Epoch))
	}
	return lines
}
