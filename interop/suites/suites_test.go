package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

// resultsOf takes events as "action test".
func resultsOf(t *testing.T, tests []string, events ...string) []result {
	t.Helper()
	var text strings.Builder
	for _, event := range events {
		action, test, _ := strings.Cut(event, " ")
		fmt.Fprintf(&text, "{\"Action\":%q,\"Test\":%q}\n", action, test)
	}
	results, err := suite{tests: tests, nested: []string{"A/y"}}.readResults(strings.NewReader(text.String()))
	expect.OK(t, err)
	return results
}

func TestSubtestsCountInPlaceOfTheirParents(t *testing.T) {
	var got []string
	for _, r := range resultsOf(t, []string{"A", "B", "C", "D", "Missing"},
		"pass A/x", "pass A/x/1", "skip A/y/z", "pass A/y", "pass A", "fail B/x", "fail B", "pass C/x", "fail C", "run D", "run D/x", "fail ") {
		got = append(got, r.name+" "+string(r.status))
	}
	expect.Equal(t, strings.Join(got, ", "), "A/x pass, A/x/1 pass, A/y/z skip, B/x fail, C fail, C/x pass, D/x unfinished, Missing unfinished")
}

func TestOnlyATestWithAReasonMayNotPass(t *testing.T) {
	s := suite{name: "client", tests: []string{"A", "B"}, cannot: []reason{{"no such thing", []string{"B"}}}}
	report := func(w io.Writer, exit error, events ...string) error {
		return s.report(w, outcome{results: resultsOf(t, s.tests, events...), all: []string{"A", "B", "C"}, exit: exit})
	}
	var printed strings.Builder
	expect.OK(t, report(&printed, errors.New("exit status 1"), "pass A", "fail B"))
	expect.Equal(t, printed.String(), `pass  A
fail  B, as expected: no such thing
left out, as they use no broker: the package's other 1 tests
client: 1 of 2 passed; 1 failed, 0 were skipped, 0 did not finish
`)
	for _, events := range [][]string{{"fail A", "fail B"}, {"skip A", "fail B"}, {"fail B"}, {"pass A", "run B"}} {
		expect.ErrorText(t, report(io.Discard, nil, events...), "1 of the tests that should pass did not")
	}
	expect.ErrorText(t, report(io.Discard, errors.New("killed"), "pass A", "skip B"), "killed")
}

func TestFlagsRunOnlyListedTests(t *testing.T) {
	suites := []suite{franzGo(1), kafkaGo()}
	chosen, err := choose(suites, "", "TestWriter|TestOAuthAuth|Example.*")
	expect.OK(t, err)
	expect.Equal(t, len(chosen), 1)
	flags := chosen[0].flags(0)
	expect.Equal(t, flags[3], "-test.run=^TestWriter$")
	skipped, _, _ := strings.Cut(flags[4], "|")
	expect.Equal(t, skipped, "-test.skip=^TestWriter$/^running_out_of_max_attempts_should_return_an_error$")
	_, err = choose(suites, "franz-go", "TestOAuthAuth")
	expect.ErrorText(t, err, "no test matches")
	expect.Equal(t, fmt.Sprint(withoutSettings([]string{"KGO_TEST_OAUTH_SEEDS=x", "HOME=y", "KAFKA_VERSION=1"})), "[HOME=y]")

	for _, s := range suites {
		for _, test := range testsOf(s.cannot) {
			if top, _, _ := strings.Cut(test, "/"); !slices.Contains(s.tests, top) {
				t.Errorf("%s has a reason, but is not run", test)
			}
		}
	}
}

func TestATakenPortIsRefused(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	expect.OK(t, err)
	defer taken.Close()
	port := taken.Addr().(*net.TCPAddr).Port
	for _, s := range []suite{{name: "plain", plainPort: port}, {name: "sasl", saslPort: port}} {
		_, err = s.run(t.Context(), t.TempDir(), 0)
		expect.ErrorText(t, err, fmt.Sprintf("the tests dial port %d", port))
	}
}
