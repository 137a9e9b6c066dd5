// Package compat holds the tests that keep a version compatible with those before
// it. It has no code of its own.
//
// Each directory under testdata/fixtures is a database that a release wrote, with a
// transcript of what that release went on to do with it. Every later version must
// give the same transcript. A fixture is never changed. To add one:
//
//	go test ./internal/suites/compat -run TestWriteFixture -fixture NAME
//
// The file testdata/api.txt lists the exported API. A line is never changed or
// removed. To add the lines of new API:
//
//	go test ./internal/suites/compat -run TestAPI -update
package compat
