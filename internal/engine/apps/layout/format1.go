package layout

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// A format1Store is a catalog's entry in format 1, which has its schema in sentences.
// They become a Schema as the catalog is loaded, and are never written.
type format1Store struct {
	ID         uint64 `json:"id"`
	Kind       string `json:"kind"`
	Key        string `json:"key"`
	Value      string `json:"value"`
	Windows    string `json:"windows"`
	Topics     string `json:"topics"` // with spaces between
	Detached   bool   `json:"detached"`
	Changelog  uint64 `json:"changelog"`
	Rebuilding bool   `json:"rebuilding"`
}

// UnmarshalJSON reads an entry of either format. One of format 1 has no member "schema".
func (s *Store) UnmarshalJSON(data []byte) error {
	var members struct {
		Schema json.RawMessage `json:"schema"`
	}
	if err := json.Unmarshal(data, &members); err != nil {
		return err
	}
	if members.Schema != nil {
		type withoutMethods Store
		return json.Unmarshal(data, (*withoutMethods)(s))
	}
	var old format1Store
	if err := json.Unmarshal(data, &old); err != nil {
		return err
	}
	schema, err := old.schema()
	*s = Store{
		ID: old.ID, Schema: schema, Topics: strings.Fields(old.Topics),
		Detached: old.Detached, Changelog: old.Changelog, Rebuilding: old.Rebuilding, Format1Keys: true,
	}
	return err
}

func (old format1Store) schema() (Schema, error) {
	s := Schema{Codecs: map[Role]string{}}
	s.parseKind(old.Kind)
	if s.Kind == KindProcessor {
		return Schema{Settings: s.Settings}, nil
	}
	s.Codecs[Keys], s.KeyWindows = parseKeyFormat(old.Key)
	switch s.Kind {
	case KindStreamTimers, KindWallTimers:
	case KindStreamJoin:
		s.Codecs[LeftValues], s.Codecs[RightValues], _ = strings.Cut(old.Value, " and ")
	default:
		s.Codecs[Values] = old.Value
	}
	err := s.parseTimes(old.Windows)
	return s, err
}

var joinSentence = regexp.MustCompile(`(?s)^(?:(left|outer) )?(join of streams|join of tables|join by foreign (.*) key)$`)

func (s *Schema) parseKind(sentence string) {
	match := joinSentence.FindStringSubmatch(sentence)
	if match == nil {
		s.Kind = Kind(sentence)
		return
	}
	s.Join = InnerJoin
	if match[1] != "" {
		s.Join = JoinType(match[1])
	}
	s.Kind = Kind(match[2])
	if s.Kind != KindStreamJoin && s.Kind != KindTableJoin {
		s.Kind = KindForeignKeyJoin
		s.Codecs[ForeignKeys], s.ForeignKeyWindows = parseKeyFormat(match[3])
	}
}

func parseKeyFormat(name string) (codec string, windows int) {
	for strings.HasPrefix(name, windowed) {
		name = name[len(windowed):]
		windows++
	}
	return name, windows
}

const retainedClause = `(?:, retained (?P<retention>\d+) ms)?$`

// timeSentences are all that format 1 says of time.
var timeSentences = []struct {
	window  WindowKind
	pattern *regexp.Regexp
}{
	{"", regexp.MustCompile(`^$`)},
	{"", regexp.MustCompile(`^history (?P<history>\d+) ms$`)},
	{"", regexp.MustCompile(`^limit (?P<limit>\d+) ms$`)},
	{"", regexp.MustCompile(`^(?P<before>\d+) ms before, (?P<after>\d+) ms after, grace (?P<grace>\d+) ms$`)},
	{HoppingWindows, regexp.MustCompile(`^windows of (?P<size>\d+) ms every (?P<advance>\d+) ms, grace (?P<grace>\d+) ms` + retainedClause)},
	{SlidingWindows, regexp.MustCompile(`(?s)^sliding windows of (?P<size>\d+) ms over (?P<codec>.*), grace (?P<grace>\d+) ms` + retainedClause)},
	{SessionWindows, regexp.MustCompile(`^sessions with gap (?P<gap>\d+) ms, grace (?P<grace>\d+) ms` + retainedClause)},
	{CustomWindows, regexp.MustCompile(`^windows` + retainedClause)},
}

func (s *Schema) parseTimes(sentence string) error {
	for _, form := range timeSentences {
		match := form.pattern.FindStringSubmatch(sentence)
		if match == nil {
			continue
		}
		s.Window = form.window
		if s.Window != "" {
			s.RetentionMillis = Forever
		}
		return s.setTimes(form.pattern.SubexpNames(), match)
	}
	return errors.New("a store's windows are described in unknown words")
}

// setTimes takes the named groups of one of the timeSentences.
func (s *Schema) setTimes(names, match []string) (err error) {
	fields := map[string]*int64{
		"size": &s.SizeMillis, "advance": &s.AdvanceMillis, "gap": &s.GapMillis, "before": &s.BeforeMillis, "after": &s.AfterMillis,
		"grace": &s.GraceMillis, "history": &s.HistoryMillis, "limit": &s.LimitMillis, "retention": &s.RetentionMillis,
	}
	for i, name := range names {
		if name == "codec" {
			s.Codecs[InputValues] = match[i]
		}
		if field := fields[name]; field != nil && match[i] != "" {
			*field, err = strconv.ParseInt(match[i], 10, 64)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// SchemaFor returns the store's schema, to be compared with a topology's. A sentence of
// format 1 has two readings if a codec's own name begins with "windowed " or has " and "
// in it. Until the store is next written, the reading that is the topology's wins.
func (s Store) SchemaFor(wanted Schema) Schema {
	if s.Shapes == nil && s.Settings == wanted.Settings && s.String() == wanted.String() {
		return wanted
	}
	return s.Schema
}
