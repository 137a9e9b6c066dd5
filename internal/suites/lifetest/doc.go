// Package lifetest has no code, only the tests of how things end: every public call
// against DB.Close and against its context, and what is left afterwards.
//
// The tests run in testing/synctest bubbles, which fail if a goroutine outlives them.
package lifetest
