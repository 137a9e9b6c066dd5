package console

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/render"
)

type appsView struct {
	Apps []apps.App `json:"apps"`
	pager
}

func (*appsView) heading() string { return "Applications" }

func (c *console) apps(r *request) (*appsView, error) {
	all, err := apps.List(r.Context(), c.engine)
	if err != nil {
		return nil, err
	}
	v := &appsView{}
	v.Apps, v.pager, err = paged(r, append([]apps.App{}, all...))
	return v, err
}

type appView struct {
	apps.App
	History series `json:"lagHistory"`
}

func (v *appView) heading() string { return v.Name }

// Diagram lays out the topology.
func (v *appView) Diagram() diagram { return newDiagram(v.App) }

// Chart draws the lag.
func (v *appView) Chart() chart { return newChart(v.History.points()) }

func (c *console) app(r *request) (*appView, error) {
	name, err := r.required("name")
	if err != nil {
		return nil, err
	}
	app, err := apps.Describe(r.Context(), c.engine, name)
	if err != nil {
		return nil, err
	}
	// An application's offsets are those of the group of its name.
	return &appView{app, c.history.visit().lag[name].with(c.now(), app.Lag)}, nil
}

type window struct {
	Start       string `json:"start"`
	End         string `json:"end"`
	StartMillis int64  `json:"startMillis"`
	EndMillis   int64  `json:"endMillis"`
}

type tableRow struct {
	Key     tableCell `json:"key"`
	KeyText string    `json:"keyText,omitempty"`
	Value   tableCell `json:"value"`
	Time    string    `json:"time"`
	Millis  int64     `json:"timeMillis"`
	Windows []window  `json:"windows,omitempty"` // outermost first
}

// A tableCell is a content whose stored bytes are not known.
type tableCell struct {
	render.Shown
	Clipped bool `json:"clipped,omitempty"`
}

func newCell(shown render.Shown, d detail) tableCell {
	if len(shown.Text) <= d.textBytes {
		return tableCell{Shown: shown}
	}
	shown.Text = shown.Text[:runeStart(shown.Text, d.textBytes)]
	return tableCell{shown, true}
}

// Content is for the templates.
func (c tableCell) Content() content { return content{Shown: c.Shown, Clipped: c.Clipped} }

type tableView struct {
	App   string     `json:"app"`
	Table apps.Store `json:"table"`
	Rows  []tableRow `json:"rows"`
	Next  string     `json:"next,omitempty"`

	Key, First string `json:"-"`
}

func (v *tableView) heading() string { return v.Table.Name }

func (c *console) table(r *request) (*tableView, error) {
	appName, noApp := r.required("app")
	name, noName := r.required("name")
	limit, badLimit := r.limit(defaultLimit)
	if err := cmp.Or(noApp, noName, badLimit); err != nil {
		return nil, err
	}
	v := &tableView{App: appName, Rows: []tableRow{}, Key: r.query.Get("key")}
	var (
		rows  apps.Page
		err   error
		after = r.query.Get("after")
		d     = listed
	)
	if v.Key == "" {
		rows, err = apps.Scan(r.Context(), c.engine, appName, name, after, limit)
	} else if rows, err = apps.Get(r.Context(), c.engine, appName, name, v.Key, after, limit); len(rows.Rows) == 1 {
		d = alone
		if r.json {
			d = whole
		}
	}
	if err != nil {
		return nil, err
	}
	app, err := apps.Describe(r.Context(), c.engine, appName)
	at := slices.IndexFunc(app.Stores, func(s apps.Store) bool { return s.Name == name })
	if at < 0 {
		return nil, cmp.Or(err, errs.New(errs.NotFound, "table %s has just been removed", name))
	}
	v.Table = app.Stores[at]
	for _, row := range rows.Rows {
		v.Rows = append(v.Rows, newTableRow(row, d))
	}
	if rows.Next != "" {
		v.Next = r.link("after", rows.Next)
	}
	if after != "" {
		v.First = r.link("after", "")
	}
	return v, nil
}

func newTableRow(from apps.Row, d detail) tableRow {
	millis := from.Time.UnixMilli()
	row := tableRow{Key: newCell(from.Key, d), Value: newCell(from.Value, d), Time: isoTime(millis), Millis: millis}
	if len(from.KeyText) <= listed.textBytes {
		row.KeyText = from.KeyText
	}
	for w := from.Window; w != nil; w = w.Inner {
		start := w.Start.UnixMilli()
		end := w.End.UnixMilli()
		row.Windows = append(row.Windows, window{isoTime(start), isoTime(end), start, end})
	}
	return row
}
