package compat_test

import (
	"errors"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
)

var held = topic{Name: "held"}

// The coordinator does not know these, so their ids are far from any that it gives out.
const toCommit, toAbort, aborted testdb.Transaction = 1 << 60, 1<<60 + 1, 1<<60 + 2

// writeOpenTransactions leaves two that are open, with their records between each other's, after the gap of a third.
func (db database) writeOpenTransactions() {
	db.send(held, "a=before")
	for _, id := range []testdb.Transaction{aborted, toCommit, toAbort, toCommit, toAbort} {
		_, err := id.Write(db.DB, held.Name, 0, testdb.Value("in a transaction"))
		expect.OK(db.t, err)
	}
	expect.OK(db.t, aborted.Abort(db.DB))
	db.send(held, "a=after")
}

func (db database) endOpenTransactions() {
	expect.OK(db.t, errors.Join(toCommit.Commit(db.DB), toAbort.Abort(db.DB)))
}
