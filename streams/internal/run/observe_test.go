package run

import (
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams/internal/watermark"
)

func TestEveryWatermarkIsShownAsATimeThatJSONAccepts(t *testing.T) {
	for millis, want := range map[int64]string{
		watermark.Beginning:                     "0001-01-01T00:00:00Z",
		time.Time{}.Add(-time.Hour).UnixMilli(): "0001-01-01T00:00:00Z",
		0:                                       "1970-01-01T00:00:00Z",
		watermark.Never:                         "9999-12-31T23:59:59.999Z",
	} {
		text, err := shownWatermark(millis).MarshalText()
		expect.OK(t, err)
		expect.Equal(t, string(text), want)
	}
}
