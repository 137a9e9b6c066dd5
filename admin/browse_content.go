package admin

import (
	"strings"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/render"
)

// Content is a key, a value or a header's value, decoded as far as its codec's name allows.
type Content struct {
	// Shown has the fields Kind and Text. Kind is "null" for a missing key or a tombstone,
	// "text", "json", or "binary" if Text is in base64.
	render.Shown
	// Clipped says that Text is only the beginning.
	Clipped bool `json:"clipped,omitempty"`
	// Bytes is the stored size.
	Bytes int64 `json:"bytes"`
	// Raw has the stored bytes of a record's content, unless they are more than it is clipped to.
	Raw []byte `json:"base64,omitzero"`
}

// newContent decodes data, and clips its text to clipBytes unless that is zero or less.
func newContent(codec string, data []byte, clipBytes int) Content {
	c := Content{Bytes: int64(len(data))}
	// Decoding takes all of the data, which is not worth it for a small part of the text.
	const alwaysDecodedBytes, decodedFactor = 256 << 10, 16
	if clipBytes > 0 && len(data) > alwaysDecodedBytes && len(data)/decodedFactor > clipBytes {
		data = render.Clip(data, clipBytes)
		c.Clipped = true
	}
	c.Shown = render.Show(codec, data)
	if clipBytes > 0 && len(c.Text) > clipBytes {
		c.Text = strings.Clone(render.Clip(c.Text, clipBytes))
		c.Clipped = true
	}
	return c
}

// isoTime writes Unix milliseconds as RFC 3339 does, but also beyond the year 9999, where
// encoding/json refuses a time.Time.
func isoTime(millis int64) string { return clock.Time(millis).Format("2006-01-02T15:04:05.000Z") }
