package layout

import (
	"maps"
	"strconv"
	"strings"
)

// A Kind is the sort of step that keeps a store. The values are part of the stored format.
type Kind string

// The kinds of store that hold a table.
const (
	KindTable          Kind = "table"
	KindVersioned      Kind = "versioned table"
	KindCount          Kind = "count"
	KindReduce         Kind = "reduce"
	KindAggregate      Kind = "aggregate"
	KindTableCount     Kind = "table count"
	KindTableAggregate Kind = "table aggregate"
	KindTableJoin      Kind = "join of tables"
	KindForeignKeyJoin Kind = "join by foreign key"
	KindSuppression    Kind = "suppression"
	KindKeyValueStore  Kind = "key-value store"
	KindWindowStore    Kind = "window store"
	KindSessionStore   Kind = "session store"
)

// The kinds of store that have no rows.
const (
	KindStreamJoin   Kind = "join of streams"
	KindProcessor    Kind = "processor"
	KindStreamTimers Kind = "set of stream-time timers"
	KindWallTimers   Kind = "set of wall-time timers"
	// KindSort holds records until they can be released in the order of their times.
	KindSort Kind = "sorting buffer"
	// KindWaiting holds, in PartLeft, the stream records that wait in a join with a versioned table.
	KindWaiting Kind = "buffer of waiting records"
	// KindIndex finds the rows of another store by something other than their keys.
	KindIndex Kind = "index"
	// KindDeduplication remembers what has been let through.
	KindDeduplication Kind = "deduplication"
)

// A JoinType says which sides of a join yield a result without a partner. The values
// are part of the stored format.
type JoinType string

// The types of join.
const (
	InnerJoin JoinType = "inner"
	LeftJoin  JoinType = "left"
	OuterJoin JoinType = "outer"
)

// A WindowKind says how a step divides time. The values are part of the stored format.
type WindowKind string

// The kinds of window.
const (
	HoppingWindows  WindowKind = "hopping" // they tumble if the advance is the size
	CalendarWindows WindowKind = "calendar"
	SlidingWindows  WindowKind = "sliding"
	SessionWindows  WindowKind = "session"
	CustomWindows   WindowKind = "custom" // a processor chooses each start and end
)

// A Role is the use that a store makes of a type. The values are part of the stored format.
type Role string

// The roles. Most stores have only the first two.
const (
	Keys        Role = "keys"
	Values      Role = "values"
	ForeignKeys Role = "foreign keys"
	LeftValues  Role = "left values"  // of a join of streams
	RightValues Role = "right values" // of a join of streams
	InputValues Role = "input values" // of sliding windows
	IndexKeys   Role = "index keys"
	IDs         Role = "ids" // of a deduplication that does not go by the keys
)

// CogroupValues is InputValues for one of a cogroup's streams, which count from zero.
func CogroupValues(stream int) Role { return Role("values of stream " + strconv.Itoa(stream+1)) }

// The parts that only some kinds of store have.
const (
	// PartUnfinished is a schedule of a join of streams. It has the records that have partners left to be
	// joined with, by their arrivals. Its entries are as those of the join's other schedules.
	PartUnfinished byte = 24
	// PartPeriods has when each of the CalendarWindows begins, by its first date. It has no record's key.
	PartPeriods byte = 25
)

// Forever is a grace or a retention without an end.
const Forever = -1

// Settings are what a step was declared with, apart from its types. A field that the
// step has no use for is zero. The tags are part of the stored format.
type Settings struct {
	Kind   Kind       `json:"kind"`
	Join   JoinType   `json:"join,omitempty"`
	Window WindowKind `json:"window,omitempty"`
	// SizeMillis is for hopping and sliding windows, AdvanceMillis for hopping ones, and
	// GapMillis for sessions.
	SizeMillis    int64 `json:"sizeMillis,omitempty"`
	AdvanceMillis int64 `json:"advanceMillis,omitempty"`
	GapMillis     int64 `json:"gapMillis,omitempty"`
	// Unit and Zone are for calendar windows.
	Unit string `json:"unit,omitempty"`
	Zone string `json:"zone,omitempty"`
	// BeforeMillis and AfterMillis are for a KindStreamJoin without a Window. Either may be Forever.
	BeforeMillis int64 `json:"beforeMillis,omitempty"`
	AfterMillis  int64 `json:"afterMillis,omitempty"`
	// GraceMillis is for the steps that HasGrace names. It may be Forever.
	GraceMillis int64 `json:"graceMillis,omitempty"`
	// HistoryMillis is for KindVersioned, and LimitMillis for KindSuppression.
	HistoryMillis int64 `json:"historyMillis,omitempty"`
	LimitMillis   int64 `json:"limitMillis,omitempty"`
	// RetentionMillis is for the rows of every kind of Window. It is Forever if closed windows are kept.
	RetentionMillis int64 `json:"retentionMillis,omitempty"`
	// Streams is how many a cogroup has, if it stores their records, as one with SlidingWindows does.
	Streams int `json:"streams,omitempty"`
	// WithinMillis is for KindDeduplication. It may be Forever.
	WithinMillis int64 `json:"withinMillis,omitempty"`
	// ExpiryMillis is how long after its time a row of a KindKeyValueStore expires, or zero for never. That
	// is in stream time, unless ExpiresByWall.
	ExpiryMillis  int64 `json:"expiryMillis,omitempty"`
	ExpiresByWall bool  `json:"expiresByWall,omitempty"`
	// Ranks is how many of each group's values a ranking keeps.
	Ranks int `json:"ranks,omitempty"`
}

// HasRows reports whether the store holds a table, in PartRows.
func (s Settings) HasRows() bool {
	switch s.Kind {
	case KindStreamJoin, KindProcessor, KindStreamTimers, KindWallTimers, KindSort, KindWaiting, KindIndex, KindDeduplication:
		return false
	default:
		return true
	}
}

// HasGrace reports whether the step waits for records that come out of order.
func (s Settings) HasGrace() bool {
	switch s.Kind {
	case KindStreamJoin, KindSort, KindWaiting:
		return true
	default:
		return s.Window != "" && s.Window != CustomWindows
	}
}

// A Schema is all about a store that its contents depend on, but for the shapes of
// its types. The tags are part of the stored format.
type Schema struct {
	Settings
	// Codecs has the name of the codec for each role. That of a key leaves out its windows.
	Codecs map[Role]string `json:"codecs,omitempty"`
	// KeyWindows and ForeignKeyWindows are how many windows follow each such key.
	KeyWindows        int `json:"keyWindows,omitempty"`
	ForeignKeyWindows int `json:"foreignKeyWindows,omitempty"`
}

// maxKeyWindows bounds the work that a damaged catalog can ask for.
const maxKeyWindows = 1000

func (s Schema) sound() bool {
	return min(s.KeyWindows, s.ForeignKeyWindows) >= 0 && max(s.KeyWindows, s.ForeignKeyWindows) <= maxKeyWindows
}

// Equal reports whether two schemas are stored alike.
func (s Schema) Equal(t Schema) bool {
	return s.Settings == t.Settings && s.SameKeys(t) && maps.Equal(s.Codecs, t.Codecs)
}

// SameKeys reports whether two schemas have the same codecs and windows in their keys.
func (s Schema) SameKeys(t Schema) bool {
	return s.Codecs[Keys] == t.Codecs[Keys] && s.Codecs[IDs] == t.Codecs[IDs] && s.KeyWindows == t.KeyWindows &&
		s.Codecs[ForeignKeys] == t.Codecs[ForeignKeys] && s.ForeignKeyWindows == t.ForeignKeyWindows
}

// KeyFormat names the encoding of a whole key, with its windows. A changelog of rows
// records it as the codec of its keys.
func (s Schema) KeyFormat() string { return keyFormat(s.Codecs[Keys], s.KeyWindows) }

const windowed = "windowed "

func keyFormat(codec string, windows int) string { return strings.Repeat(windowed, windows) + codec }
