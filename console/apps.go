package console

import "github.com/streambed/streambed/admin"

type appsView struct {
	Apps []admin.Application `json:"apps"`
	pager
}

func (*appsView) heading() string { return "Applications" }

func (c *console) apps(r *request) (*appsView, error) {
	all, err := c.service.Applications(r.Context())
	if err != nil {
		return nil, err
	}
	shown, pager, err := paged(r, all)
	if err != nil {
		return nil, err
	}
	return &appsView{Apps: shown, pager: pager}, nil
}

type appView struct {
	admin.Application
	History series `json:"lagHistory"`
}

func (v *appView) heading() string { return v.Name }

// Diagram lays out the topology.
func (v *appView) Diagram() diagram { return newDiagram(v.Application) }

// Waiting returns the steps of a running application that keep results back for their watermarks.
func (v *appView) Waiting() (steps []admin.Step) {
	for _, step := range v.Steps {
		if step.Waits && step.Counters != nil {
			steps = append(steps, step)
		}
	}
	return steps
}

// Late returns how many records the steps have dropped as late.
func (v *appView) Late() (records int64) {
	for _, step := range v.Steps {
		if step.Counters != nil {
			records += step.Counters.Late
		}
	}
	return records
}

// Chart draws the lag.
func (v *appView) Chart() chart { return newChart(v.History.points()) }

func (c *console) app(r *request) (*appView, error) {
	name, err := r.required("name")
	if err != nil {
		return nil, err
	}
	app, err := c.service.Application(r.Context(), name)
	if err != nil {
		return nil, err
	}
	lag := c.history.visit().lag[name] // an application's group has its name
	return &appView{Application: app, History: lag.with(c.now(), app.Lag)}, nil
}

type tableView struct {
	App string `json:"app"`
	admin.RowPage
	Next string `json:"next,omitempty"`

	Key string `json:"-"`
	// First is the address of the first page, and ShowWhole that of this page with nothing clipped.
	// Each is empty if this is that page.
	First, ShowWhole string `json:"-"`
}

func (v *tableView) heading() string { return v.Table.Name }

func (c *console) table(r *request) (*tableView, error) {
	q, err := r.rowQuery()
	if err != nil {
		return nil, err
	}
	v := &tableView{App: q.App, Key: r.query.Get("key")}
	if q.Key == nil && r.query.Get("whole") == "" {
		q.ClipBytes = listClipBytes
		v.ShowWhole = r.link("whole", "1")
	}
	v.RowPage, err = c.service.Rows(r.Context(), q)
	if v.Table.Name == "" {
		return nil, err // without a table there is no form to show
	}
	if v.NextPageToken != "" {
		v.Next = r.link("after", v.NextPageToken)
	}
	if q.PageToken != "" {
		v.First = r.link("after", "")
	}
	return v, err
}

func (r *request) rowQuery() (q admin.RowQuery, err error) {
	if q.App, err = r.required("app"); err != nil {
		return q, err
	}
	if q.Table, err = r.required("name"); err != nil {
		return q, err
	}
	q.Key = r.optional("key")
	q.PageToken = r.query.Get("after")
	q.ClipBytes = r.clipBytes()
	q.Limit, err = r.limit(defaultLimit)
	return q, err
}
