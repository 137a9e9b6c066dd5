package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/internal/typed/access"
)

func tableCommand(c *cli) *cobra.Command {
	return family("table", "Read the tables of streams applications", tableList(c), tableGet(c), tableScan(c))
}

// A listedTable is a table with its application.
type listedTable struct {
	App string `json:"app"`
	apps.Store
}

func tableList(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list [APP]",
		Short:             "List the tables of one application, or of all",
		Example:           "  streambed table list\n  streambed table list shop --json",
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.appNames()),
	}
	asJSON := jsonFlag(cmd)
	all := cmd.Flags().Bool("all", false, "also list the stores that have no rows to read: joins' buffers, processors and timers")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return c.read(func(db *streambed.DB) error {
			tables, err := listTables(cmd.Context(), access.Engine(db), args, *all)
			switch {
			case err != nil:
				return err
			case *asJSON:
				return printJSON(c.stdout, tables)
			case len(tables) == 0:
				c.say("There are no tables. They are made by programs that use package streams.")
				return nil
			}
			g := newGrid(c.stdout, "APP", "TABLE", "KIND", "KEYS", "VALUES", "NOTES")
			for _, t := range tables {
				g.row(t.App, t.Name, t.Kind, t.KeyCodec, t.ValueCodec, tableNotes(t.Store))
			}
			return g.flush()
		})
	}
	return cmd
}

// listTables returns those of the application that args names, if it names one.
func listTables(ctx context.Context, db *engine.DB, args []string, all bool) (_ []listedTable, err error) {
	found := make([]apps.App, 1)
	if len(args) == 0 {
		found, err = apps.List(ctx, db)
	} else {
		found[0], err = apps.Describe(ctx, db, args[0])
	}
	tables := []listedTable{}
	for _, app := range found {
		for _, s := range app.Stores {
			if s.Readable || all {
				tables = append(tables, listedTable{app.Name, s})
			}
		}
	}
	return tables, err
}

func tableNotes(s apps.Store) string {
	var notes []string
	if s.Detached {
		notes = append(notes, "detached")
	}
	if !s.Readable {
		notes = append(notes, "no rows to read")
	}
	if s.Windows != "" {
		notes = append(notes, apps.Respell(s.Windows, formatDuration))
	}
	return strings.Join(notes, "; ")
}

func tableGet(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get APP TABLE KEY",
		Short: "Print a key's row",
		Long: `Print a key's row, or fail if it has none.

A windowed table has a row for each of the key's windows, oldest first, and a versioned table one for each
version, newest first.

Write KEY as 'streambed table scan' shows it. A struct is its fields in order, as a JSON array. Bytes that
cannot be typed are base64:... A key that begins with a dash comes after --.`,
		Example: `  streambed table get shop totals ada
  streambed table get shop visits '["ada",42]' --json
  streambed table get shop by-change -- -5`,
	}
	q := c.newRowQuery(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return q.run(cmd.Context(), args[0], args[1], func(db *engine.DB, _ apps.Store, cursor string, limit int) (apps.Page, error) {
			page, err := apps.Get(cmd.Context(), db, args[0], args[1], args[2], cursor, limit)
			if err == nil && len(page.Rows) == 0 {
				err = fmt.Errorf("table %s has no key %s; 'streambed table scan %s %s' shows its keys", args[1], args[2], args[0], args[1])
			}
			return page, err
		})
	}
	return cmd
}

func tableScan(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan APP TABLE",
		Short: "Print a table's rows",
		Long: `Print a table's rows.

Numbers come in the order of their values, windows by key and then time, and other keys by their encoded
bytes. A versioned table shows each key's newest version.`,
		Example: "  streambed table scan shop totals\n  streambed table scan shop totals --from m --count 20 --json",
	}
	q := c.newRowQuery(cmd)
	var from *string
	cmd.Flags().Func("from", "begin at this `key`, or the next after it", optional(&from, asItIs))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return q.run(cmd.Context(), args[0], args[1], func(db *engine.DB, s apps.Store, cursor string, limit int) (_ apps.Page, err error) {
			if cursor == "" && from != nil && s.Readable {
				if cursor, err = s.CursorAt(*from); err != nil {
					return apps.Page{}, err
				}
			}
			return apps.Scan(cmd.Context(), db, args[0], args[1], cursor, limit)
		})
	}
	return cmd
}

// A rowQuery is what get and scan share.
type rowQuery struct {
	*cli
	asJSON *bool
	count  int // zero for all
}

func (c *cli) newRowQuery(cmd *cobra.Command) *rowQuery {
	cmd.Args, cmd.ValidArgsFunction = argsOfUse, completeArgs(c.appNames(), c.tableNames)
	q := &rowQuery{cli: c, asJSON: jsonFlag(cmd)}
	cmd.Flags().FuncP("count", "n", "stop after this `number` of rows", func(text string) (err error) {
		q.count, err = parsePositive(text)
		return err
	})
	return q
}

// A rowPager returns the page at a cursor. The store is zero if there is no such table.
type rowPager func(db *engine.DB, s apps.Store, cursor string, limit int) (apps.Page, error)

// run prints a page at a time, so a table of any size takes little memory.
func (q *rowQuery) run(ctx context.Context, app, table string, next rowPager) error {
	return q.read(func(opened *streambed.DB) error {
		db := access.Engine(opened)
		described, err := apps.Describe(ctx, db, app)
		if err != nil {
			return err
		}
		var s apps.Store
		if i := slices.IndexFunc(described.Stores, func(s apps.Store) bool { return s.Name == table }); i >= 0 {
			s = described.Stores[i]
		}
		if s.Detached {
			q.say("Application %s has run without table %s, so its rows are out of date.", app, table)
		}
		out := bufio.NewWriter(q.stdout)
		printed := 0
		for page := (apps.Page{}); ; {
			if page, err = next(db, s, page.Next, max(q.count-printed, 0)); err != nil {
				return err
			}
			first := printed == 0
			printed += len(page.Rows)
			last := page.Next == "" || printed == q.count
			if *q.asJSON {
				err = printRowsJSON(out, page.Rows, first, last)
			} else {
				err = printRows(out, s, page.Rows, first)
			}
			if err = cmp.Or(err, out.Flush()); err != nil {
				return err
			}
			if last {
				if page.Next != "" {
					q.say("More rows follow; raise --count to see them.")
				} else if printed == 0 && !*q.asJSON {
					q.say("There are no rows.")
				}
				return nil
			}
		}
	})
}

func printRows(w io.Writer, s apps.Store, rows []apps.Row, first bool) error {
	g := newGrid(w)
	if first && len(rows) > 0 {
		if s.Windowed {
			g.row("KEY", "WINDOW", "TIME", "VALUE")
		} else {
			g.row("KEY", "TIME", "VALUE")
		}
	}
	for _, r := range rows {
		cells := []string{r.KeyText}
		if s.Windowed {
			windows := mapped(windowsOf(r), func(w jsonWindow) string { return w.Start + "/" + w.End })
			cells = append(cells, strings.Join(windows, ","))
		}
		value := r.Value.Text
		switch r.Value.Kind {
		case render.Null:
			value = "(deleted)"
		case render.Binary:
			value = "base64:" + value
		}
		g.row(append(cells, rowTime(r.Time), value)...)
	}
	return g.flush()
}

// A jsonRow has times as strings, since encoding/json refuses some years.
type jsonRow struct {
	Key     json.RawMessage `json:"key"`
	Windows []jsonWindow    `json:"windows,omitempty"`
	Time    string          `json:"time"`
	Value   json.RawMessage `json:"value"`
	Deleted bool            `json:"deleted,omitempty"`
}

type jsonWindow struct {
	Start string `json:"start"`
	End   string `json:"end"`
}

// windowsOf returns a row's windows, outermost first.
func windowsOf(r apps.Row) (windows []jsonWindow) {
	for w := r.Window; w != nil; w = w.Inner {
		windows = append(windows, jsonWindow{rowTime(w.Start), rowTime(w.End)})
	}
	return windows
}

// printRowsJSON prints a part of one array, with a row on each line.
func printRowsJSON(w io.Writer, rows []apps.Row, first, last bool) error {
	var text bytes.Buffer
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	if first {
		text.WriteString("[")
	}
	for i, r := range rows {
		if i > 0 || !first {
			text.WriteString(",")
		}
		text.WriteString("\n  ")
		row := jsonRow{r.Key.AppendJSON(nil), windowsOf(r), rowTime(r.Time), r.Value.AppendJSON(nil), r.Value.Kind == render.Null}
		if err := e.Encode(row); err != nil {
			return err
		}
		text.Truncate(text.Len() - 1) // Encode's newline would come before the comma
	}
	if last && len(rows) > 0 {
		text.WriteString("\n")
	}
	if last {
		text.WriteString("]\n")
	}
	_, err := w.Write(appendSafeJSON(nil, text.Bytes()))
	return err
}

func rowTime(t time.Time) string { return t.Format("2006-01-02T15:04:05.000Z07:00") }

// appNames completes the name of an application.
func (c *cli) appNames() cobra.CompletionFunc {
	return c.completeNames(func(db *streambed.DB) (names []string, _ error) {
		found, err := apps.List(context.Background(), access.Engine(db))
		for _, app := range found {
			names = append(names, app.Name)
		}
		return names, err
	})
}

// tableNames completes the name of a table of the application in args.
func (c *cli) tableNames(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return c.completeNames(func(db *streambed.DB) (names []string, _ error) {
		tables, err := listTables(context.Background(), access.Engine(db), args, false)
		for _, t := range tables {
			names = append(names, t.Name)
		}
		return names, err
	})(cmd, args, prefix)
}
