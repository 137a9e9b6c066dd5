// Package crashtest holds the tests that a database keeps its promises when the
// power is cut, the process is killed or the disk fails. It has no other code.
//
// All three share one workload and one checker. A life opens the database, works
// on it from many goroutines and closes it, unless it is cut short. It reports
// facts as it goes: what was acknowledged, what a reader saw, and what it is about
// to remove. Then the checker surveys what is left, and holds it against a ledger
// of those facts and against a recomputation from the input. The next life goes
// on from the same files, so a chain of lives meets old data and recovery too.
//
// The checker also tests the one order: a record keeps its Seq, ReadAll follows the
// writers' calls, and a Seq that a crash has lost is refused ever after.
//
// Three workloads are scripts, which must give the same results with power cuts as without: the
// migration of the first release's stores (migrate_test.go), applications which that release left in
// the middle of their work (upgrade_test.go), and all that an application stores of time (time_test.go).
//
// Kafka's clients have a workload of their own, of transactions that commit, abort or are fenced (transaction_test.go).
//
// In two lives of three, the size from which a commit is ingested is so low that small ones are too.
//
// The default run is short. For a long one:
//
//	go test ./internal/suites/crashtest -v -timeout 0 -crashes 10000 -kills 200 -faults 2000
//
// A chain's seed fixes its settings, its data and where each life is cut, but not
// how the goroutines are scheduled. So the command that a failure prints repeats
// the chain several times.
package crashtest
