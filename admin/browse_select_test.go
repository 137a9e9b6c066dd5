package admin

import (
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streambedtest"
)

func TestAPageGoesOnWhenATrimOvertakesIt(t *testing.T) {
	for way, want := range map[direction][]int64{forward: {0, 3, 4}, backward: {4, 3}} {
		db := streambedtest.Open(t)
		for range 5 {
			expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
				_, err := streambed.Topic[string, string]{Name: "t"}.Write(tx, streambed.Message[string, string]{})
				return err
			}))
		}
		s, err := newSelector(t.Context(), db, Selection{Topic: "t"})
		expect.OK(t, err)
		all, err := s.ranges()
		expect.OK(t, err)
		var got []int64
		expect.OK(t, s.visit(t.Context(), all, way, func(r *log.Record) bool {
			got = append(got, r.Offset)
			expect.OK(t, db.Trim(t.Context(), "t", streambed.Position{Offset: 3}))
			return true
		}))
		expect.Equal(t, got, want)
	}
}
