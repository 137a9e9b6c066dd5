package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/render"
)

func tableCommand(c *cli) *cobra.Command {
	return commandGroup("table", "Read the tables and indexes of streams applications", tableList(c), tableGet(c), tableScan(c))
}

// A listedTable is a table with its application.
type listedTable struct {
	App string `json:"app"`
	admin.Store
}

func tableList(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list [APP]",
		Short:             "List the tables and indexes of one application, or of all",
		Example:           "  streambed table list\n  streambed table list shop --json",
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.appNames()),
	}
	asJSON := jsonFlag(cmd)
	all := cmd.Flags().Bool("all", false, "also list the stores that have no rows to read: the buffers of joins and sorts, processors and timers")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return c.read(cmd.Context(), func(service *admin.Service) error {
			tables, err := listTables(cmd.Context(), service, args, *all)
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
func listTables(ctx context.Context, service *admin.Service, args []string, all bool) (_ []listedTable, err error) {
	found := make([]admin.Application, 1)
	if len(args) == 0 {
		found, err = service.Applications(ctx)
	} else {
		found[0], err = service.Application(ctx, args[0])
	}
	tables := []listedTable{}
	for _, app := range found {
		for _, s := range app.Stores {
			if s.Readable || all {
				tables = append(tables, listedTable{App: app.Name, Store: s})
			}
		}
	}
	return tables, err
}

func tableNotes(s admin.Store) string {
	var notes []string
	if s.Detached {
		notes = append(notes, "detached")
	}
	if b := s.Backfill; b != nil && b.Total > 0 {
		notes = append(notes, fmt.Sprintf("backfilling, %d of %d", b.Done, b.Total))
	} else if b != nil {
		notes = append(notes, "backfilling")
	}
	if s.Indexes != "" {
		notes = append(notes, "of "+s.Indexes)
	}
	if !s.Readable {
		notes = append(notes, "no rows to read")
	}
	spell := func(millis int64) string { return formatDuration(time.Duration(millis) * time.Millisecond) }
	if times := s.Settings.DescribeTimes(spell); times != "" {
		notes = append(notes, times)
	}
	return strings.Join(notes, "; ")
}

func tableGet(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get APP TABLE KEY",
		Short: "Print a key's row",
		Long: `Print a key's row, or fail if it has none.

A windowed table has a row for each of the key's windows, oldest first, and a versioned table one for each
version, newest first. If TABLE is an index, KEY is an index key, and every row that has it is printed.

Write KEY as 'streambed table scan' shows it. A struct is its fields in order, as a JSON array. Bytes that
cannot be typed are base64:... A key that begins with a dash comes after --.`,
		Example: `  streambed table get shop totals ada
  streambed table get shop by-customer ada
  streambed table get shop visits '["ada",42]' --json
  streambed table get shop by-change -- -5`,
	}
	q := c.newRowPrinter(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return q.run(cmd.Context(), admin.RowQuery{App: args[0], Table: args[1], Key: &args[2]})
	}
	return cmd
}

func tableScan(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan APP TABLE",
		Short: "Print a table's rows",
		Long: `Print a table's rows.

Keys come in the order of their values, and windows by key and then time. A versioned table shows each
key's newest version. If TABLE is an index, the rows come in the order of their index keys, and --from is one.`,
		Example: "  streambed table scan shop totals\n  streambed table scan shop totals --from m --count 20 --json",
	}
	q := c.newRowPrinter(cmd)
	var from *string
	cmd.Flags().Func("from", "begin at this `key`, or the next after it", optional(&from, parseText))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return q.run(cmd.Context(), admin.RowQuery{App: args[0], Table: args[1], From: from})
	}
	return cmd
}

// A rowPrinter has the flags and the printing that get and scan share.
type rowPrinter struct {
	*cli
	asJSON *bool
	count  int // zero for all
}

func (c *cli) newRowPrinter(cmd *cobra.Command) *rowPrinter {
	cmd.Args = argsOfUse
	cmd.ValidArgsFunction = completeArgs(c.appNames(), c.tableNames)
	q := &rowPrinter{cli: c, asJSON: jsonFlag(cmd)}
	cmd.Flags().FuncP("count", "n", "stop after this `number` of rows", func(text string) (err error) {
		q.count, err = parsePositive(text)
		return err
	})
	return q
}

// run prints a page at a time, so a table of any size takes little memory.
func (q *rowPrinter) run(ctx context.Context, query admin.RowQuery) error {
	return q.read(ctx, func(service *admin.Service) error {
		out := bufio.NewWriter(q.stdout)
		printed := 0
		for {
			query.Limit = max(q.count-printed, 0)
			page, err := service.Rows(ctx, query)
			if err != nil {
				return err
			}
			if page.Table.Detached && query.PageToken == "" {
				q.say("Application %s has run without table %s, so its rows are out of date.", query.App, query.Table)
			}
			if query.Key != nil && len(page.Rows) == 0 {
				return fmt.Errorf("table %s has no key %s; 'streambed table scan %s %[1]s' shows its keys", query.Table, *query.Key, query.App)
			}
			query.PageToken = page.NextPageToken
			first := printed == 0
			printed += len(page.Rows)
			last := page.NextPageToken == "" || printed == q.count
			if *q.asJSON {
				err = printRowsJSON(out, page.Rows, first, last)
			} else {
				err = printRows(out, page.Table, page.Rows, first)
			}
			if err = cmp.Or(err, out.Flush()); err != nil {
				return err
			}
			if last {
				if page.NextPageToken != "" {
					q.say("More rows follow; raise --count to see them.")
				} else if printed == 0 && !*q.asJSON {
					q.say("There are no rows.")
				}
				return nil
			}
		}
	})
}

func rowHeadings(s admin.Store) (headings []string) {
	if s.Indexes != "" {
		headings = append(headings, "INDEX KEY")
	}
	headings = append(headings, "KEY")
	if s.Windowed {
		headings = append(headings, "WINDOW")
	}
	return append(headings, "TIME", "VALUE")
}

func printRows(w io.Writer, s admin.Store, rows []admin.Row, first bool) error {
	g := newGrid(w)
	if first && len(rows) > 0 {
		g.row(rowHeadings(s)...)
	}
	for _, r := range rows {
		var cells []string
		if s.Indexes != "" {
			cells = append(cells, r.IndexKeyText)
		}
		cells = append(cells, r.KeyText)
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
		g.row(append(cells, r.Time, value)...)
	}
	return g.flush()
}

// A jsonRow has times as strings, since encoding/json refuses some years.
type jsonRow struct {
	IndexKey json.RawMessage `json:"indexKey,omitempty"`
	Key      json.RawMessage `json:"key"`
	Windows  []jsonWindow    `json:"windows,omitempty"`
	Time     string          `json:"time"`
	Value    json.RawMessage `json:"value"`
	Deleted  bool            `json:"deleted,omitempty"`
}

type jsonWindow struct {
	Start string `json:"start"`
	End   string `json:"end"`
}

// windowsOf returns a row's windows, outermost first.
func windowsOf(r admin.Row) []jsonWindow {
	return mapped(r.Windows, func(w admin.Window) jsonWindow { return jsonWindow{w.Start, w.End} })
}

// printRowsJSON prints a part of one array, with a row on each line.
func printRowsJSON(w io.Writer, rows []admin.Row, first, last bool) error {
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
		row := jsonRow{nil, r.Key.AppendJSON(nil), windowsOf(r), r.Time, r.Value.AppendJSON(nil), r.Value.Kind == render.Null}
		if r.IndexKey != nil {
			row.IndexKey = r.IndexKey.AppendJSON(nil)
		}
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

// appNames completes the name of an application.
func (c *cli) appNames() cobra.CompletionFunc {
	return c.completeNames(func(ctx context.Context, service *admin.Service) ([]string, error) {
		apps, err := service.Applications(ctx)
		return mapped(apps, func(app admin.Application) string { return app.Name }), err
	})
}

// tableNames completes the name of a table of the application in args.
func (c *cli) tableNames(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return c.completeNames(func(ctx context.Context, service *admin.Service) ([]string, error) {
		tables, err := listTables(ctx, service, args, false)
		return mapped(tables, func(t listedTable) string { return t.Name }), err
	})(cmd, args, prefix)
}
