package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/console"
	"github.com/streambed/streambed/internal/ground/expect"
)

// A script can move between --json and the console: each field of the first is in the second, alike.
func TestJSONAgreesWithTheConsoles(t *testing.T) {
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	expect.OK(t, errors.Join(buildTables(t.Context(), db), buildLetters(t.Context(), db), buildLogged(t.Context(), db),
		writeMessages(t.Context(), db, streambed.Topic[string, string]{Name: "roles"}, streambed.Message[string, string]{Key: "bob"}),
		db.ResetGroup(t.Context(), "partly", "letters", streambed.Latest(), 1), db.Close()))
	for command, route := range map[string]string{
		"topic describe indexed":                "topic.json?name=indexed",
		"topic describe roles":                  "topic.json?name=roles",
		"topic describe audit-counts-changelog": "topic.json?name=audit-counts-changelog",
		"group describe partly":                 "group.json?name=partly",
		"group describe shop":                   "group.json?name=shop",
	} {
		var out, messages bytes.Buffer
		c := &cli{stdout: &out, stderr: &messages}
		if c.run(t.Context(), append(strings.Fields(command), "--json", "--dir", dir)) != exitOK {
			t.Fatal(messages.String())
		}
		db, err := streambed.Open(dir, &streambed.Options{ReadOnly: true})
		expect.OK(t, err)
		answer := httptest.NewRecorder()
		console.New(db, &console.Options{Allow: everyone}).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/"+route, nil))
		var printed, served any
		expect.OK(t, errors.Join(db.Close(), json.Unmarshal(out.Bytes(), &printed), json.Unmarshal(answer.Body.Bytes(), &served)))
		if !isPartOf(printed, served) {
			t.Errorf("%s prints\n%s\nbut %s has\n%s", command, &out, route, answer.Body)
		}
	}
}

func isPartOf(part, whole any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for name, value := range part {
			if other, ok := fields[name]; !ok || !isPartOf(value, other) {
				return false
			}
		}
		return true
	case []any:
		elements, _ := whole.([]any)
		return slices.EqualFunc(part, elements, isPartOf)
	}
	return part == whole
}

func TestAFlagHasTheSameLetterEverywhere(t *testing.T) {
	letters := map[string]string{}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, name := range []string{"count", "group", "key", "partition", "yes"} {
			if f := cmd.Flags().Lookup(name); f != nil {
				letters[name] = cmp.Or(letters[name], f.Shorthand)
				if f.Shorthand == "" || f.Shorthand != letters[name] {
					t.Errorf("%s --%s has the letter %q, want %q", cmd.CommandPath(), name, f.Shorthand, letters[name])
				}
			}
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(new(cli).root())
}
