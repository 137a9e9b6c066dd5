package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/streambed/streambed/internal/ground/render"
)

// say prints one line of a message to standard error. Its arguments may be stored text.
func (c *cli) say(format string, args ...any) {
	c.lastLine.replace(c.stderr, oneLine(fmt.Sprintf(format, args...))+"\n")
}

// oneLine returns text that can neither drive a terminal nor leave its line or column.
func oneLine(text string) string { return render.Safe(text) }

// suggest returns a command line to paste, which acts on the same database as this one.
func (c *cli) suggest(name string, args []string, flags ...string) string {
	if c.dirFlag != "" {
		flags = append(flags, "--dir", c.dirFlag)
	}
	return oneLine(render.Command(name, args, flags...))
}

// jsonFlag gives a listing the flag --json.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// printJSON prints v, indented, and safe for a terminal.
func printJSON[T any](w io.Writer, v T) error {
	var text bytes.Buffer
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	e.SetIndent("", "  ")
	if err := e.Encode(v); err != nil {
		return err
	}
	_, err := w.Write(appendSafeJSON(nil, text.Bytes()))
	return err
}

// appendSafeJSON appends JSON text, with an escape for each character that JSON
// allows in a string but a terminal may act on.
func appendSafeJSON(dst, text []byte) []byte {
	for line := range strings.Lines(string(text)) {
		content := strings.TrimSuffix(line, "\n")
		dst = append(dst, render.Safe(content)...)
		dst = append(dst, line[len(content):]...)
	}
	return dst
}

// A grid prints rows in aligned columns. Its cells may be stored text.
type grid struct {
	w   *tabwriter.Writer
	out *bufio.Writer // remembers an error from before the flush, which w does not
}

// newGrid returns a grid that begins with the headings, if there are any.
func newGrid(w io.Writer, headings ...string) grid {
	out := bufio.NewWriter(w)
	g := grid{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out}
	if len(headings) > 0 {
		g.row(headings...)
	}
	return g
}

// row adds a row, in which an empty cell shows as a dash. A row of no cells ends the columns.
func (g grid) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = oneLine(cell)
		if cell == "" {
			shown[i] = "-"
		}
	}
	fmt.Fprintln(g.w, strings.Join(shown, "\t"))
}

func (g grid) flush() error { return cmp.Or(g.w.Flush(), g.out.Flush()) }

// itoa formats a number for a cell, from where it may be copied into a flag.
func itoa[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// counted returns "1 record" or "20,000 records".
func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return english.Sprintf("%d %ss", n, noun)
}

var english = message.NewPrinter(language.English)

// mapped is never nil, so that JSON has an empty array rather than null.
func mapped[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, f := range from {
		to[i] = convert(f)
	}
	return to
}

// printList prints views as JSON or as a table. In place of an empty table it says none.
func printList[V any](c *cli, views []V, asJSON bool, none string, table func(io.Writer, []V) error) error {
	switch {
	case asJSON:
		return printJSON(c.stdout, views)
	case len(views) == 0:
		c.say("%s", none)
		return nil
	}
	return table(c.stdout, views)
}
