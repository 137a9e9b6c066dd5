package run

import (
	"context"

	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// Controls returns what the test driver needs of the application.
func (a *App) Controls() access.Controls {
	c := access.Controls{EndWait: a.endWait, EventTimes: map[string][]func(key, value []byte) (int64, bool){}}
	for _, s := range a.graph.sources {
		if s.spec.Extract != nil {
			c.EventTimes[s.spec.Topic] = append(c.EventTimes[s.spec.Topic], s.eventTime)
		}
	}
	return c
}

func (s *source) eventTime(key, value []byte) (unixMilli int64, ok bool) {
	var r log.Record
	r.Key = key
	r.Value = value
	unixMilli, err := s.decode(&r, s.spec.Keys.Type.New(), s.spec.Values.Type.New(), 0)
	return unixMilli, err == nil
}

func (a *App) endWait(ctx context.Context) error {
	if err := a.CatchUp(ctx); err != nil {
		return err
	}
	a.endsWait.Store(true)
	return a.CatchUp(ctx)
}

// endWaitIfAsked carries out a call of endWait.
func (x *executor) endWaitIfAsked() {
	if x.app.endsWait.Swap(false) {
		for _, group := range x.graph.groups {
			group.EndWait()
		}
	}
}
