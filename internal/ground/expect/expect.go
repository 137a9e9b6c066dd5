// Package expect has the assertions that all of the project's tests share.
package expect

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// A T is a test, a benchmark, or a property test of package rapid.
type T interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// OK ends the test if err is not nil.
func OK(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Error ends the test unless err matches kind, and fails it unless err mentions every phrase.
// A nil kind matches only a nil error.
func Error(t T, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
	if len(phrases) > 0 {
		ErrorText(t, err, phrases...)
	}
}

// ErrorText is Error for an error of any kind.
func ErrorText(t T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one that mentions %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error %q does not mention %q", err, phrase)
		}
	}
}

// Equal ends the test unless got and want are deeply equal. The words of what, if there
// are any, say in the failure what was compared.
func Equal[V any](t T, got, want V, what ...string) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s\n got %.2000s\nwant %.2000s", strings.Join(what, " "), fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}
