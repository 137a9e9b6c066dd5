// Package access leads from the public handles to the engine behind them. It is the only
// way there for the packages that build on package streambed.
package access

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
)

// Engine returns the engine of a database. It is nil if db is.
func Engine(db *streambed.DB) *engine.DB { return (*engine.DB)(db) }

// Tx returns the engine's side of a transaction. It is nil if tx is.
func Tx(tx *streambed.Tx) *engine.Tx { return (*engine.Tx)(tx) }

// DB returns the database of an engine that was opened with options which streambed.Open
// does not offer. It is nil if e is.
func DB(e *engine.DB) *streambed.DB { return (*streambed.DB)(e) }
