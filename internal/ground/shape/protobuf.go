package shape

import (
	"fmt"
	"slices"
	"strings"
)

// Protobuf is the name of the format whose fields are known by number.
const Protobuf = "protobuf"

// fitsMessages is the end of run for Protobuf.
func (c versionCheck) fitsMessages(have version) (version, error) {
	have.Own = false
	have.Key = c.want.Key
	for _, t := range c.want.Types {
		if c.use == writing && slices.ContainsFunc(have.Types, t.equal) {
			continue
		}
		if err := c.fitsMessage(have, t); err != nil {
			return have, err
		}
		have.Types = union(have.Types, t)
	}
	return have, nil
}

func (c versionCheck) fitsMessage(have version, t Type) error {
	m := messageComparison{declared: t, stored: have.Types, key: have.Key, use: c.use, visited: map[string]bool{}}
	roots := make([]place, len(have.Types))
	for i := range roots {
		roots[i].typ = i
	}
	if err := m.compare(0, roots, ""); err != nil {
		return err
	}
	if c.want.decoder == nil || len(have.Types) > 0 && !c.mixed {
		return nil
	}
	if have.Key && c.use != reading {
		return c.fitsSampledKeys()
	}
	return c.fitsSampledMessages(have, t)
}

// fitsSampledMessages refuses a message that would read all of the sample as empty. A field
// of a recorded message counts as known, since t has been found to fit those.
func (c versionCheck) fitsSampledMessages(have version, t Type) error {
	readable, undecodable := c.readable()
	if len(readable) == 0 && undecodable != nil && c.use != reading {
		return c.fitsNone(undecodable)
	}
	var problem error
	for _, record := range readable {
		numbers, _ := c.want.decoder.DecodeUntyped(record.Bytes).([]int32)
		for _, number := range numbers {
			knows := func(t Type) bool { return t[0].numbered(number) != nil || t[0].reserves(number) }
			if knows(t) || slices.ContainsFunc(have.Types, knows) {
				return nil
			}
			problem = fmt.Errorf("it has none of their fields, such as number %d", number)
		}
	}
	if problem == nil || len(t[0].Fields) == 0 {
		return nil
	}
	return c.fitsNone(problem)
}

// numbered returns the field that has a number, or nil.
func (n *Node) numbered(number int32) *Field {
	i := slices.IndexFunc(n.Fields, func(f Field) bool { return f.Number == number })
	if i < 0 {
		return nil
	}
	return &n.Fields[i]
}

func (n *Node) reserves(number int32) bool {
	return slices.ContainsFunc(n.Reserved, func(r [2]int32) bool { return r[0] <= number && number <= r[1] })
}

// A messageComparison walks a declared Protobuf message together with all the stored ones.
type messageComparison struct {
	declared Type
	stored   []Type
	key      bool
	use      access
	visited  map[string]bool
}

func (c *messageComparison) node(p place) *Node { return &c.stored[p.typ][p.node] }

func (c *messageComparison) refuse(at Path, format string, args ...any) error {
	wayOut := valueWayOut
	if c.key {
		wayOut = keyWayOut
	}
	return fmt.Errorf("%w; %s", at.Errorf(format, args...), wayOut)
}

// compare checks a declared node against all that is stored at its path.
func (c *messageComparison) compare(node int, places []place, at Path) error {
	visit := fmt.Sprint(node, places)
	if len(places) == 0 || c.visited[visit] {
		return nil
	}
	c.visited[visit] = true
	n := &c.declared[node]
	var keys, elements []place
	for _, p := range places {
		stored := c.node(p)
		if !c.fits(n, stored) {
			return c.refuse(at, "is stored as %s, but is declared as %s", c.stored[p.typ].describe(p.node, 1), c.declared.describe(node, 1))
		}
		if err := c.checkNumbers(n, stored, at); err != nil {
			return err
		}
		keys = append(keys, place{p.typ, stored.Key})
		elements = append(elements, place{p.typ, stored.Elem})
	}
	switch n.Kind {
	case Struct:
		return c.compareFields(n, places, at)
	case Map:
		if err := c.compare(n.Key, keys, at+"[key]"); err != nil {
			return err
		}
		return c.compare(n.Elem, elements, at.Element())
	case List:
		return c.compare(n.Elem, elements, at.Element())
	}
	return nil
}

// fits reports whether two nodes go together, leaving aside what they contain.
func (c *messageComparison) fits(declared, stored *Node) bool {
	isText := func(n *Node) bool { return n.Kind == String || n.Kind == Bytes }
	if !declared.isNumber() || declared.Name == stored.Name {
		return declared.Kind == stored.Kind || isText(declared) && isText(stored)
	}
	// A varint's bytes do not depend on its width, and one that does not fit is an error.
	family := strings.TrimRight(declared.Name, "0123456789")
	isVarint := family == "int" || family == "uint" || family == "sint"
	return isVarint && strings.HasPrefix(stored.Name, family) && (c.use != rewriting || declared.Bits >= stored.Bits)
}

// checkNumbers requires that a message's fields, or an enum's values, keep their numbers.
func (c *messageComparison) checkNumbers(n, stored *Node, at Path) error {
	for _, f := range n.Fields {
		if i := stored.fieldFor(f.Name, false); i >= 0 && stored.Fields[i].Number != f.Number && !n.reserves(stored.Fields[i].Number) &&
			!stored.reserves(f.Number) {
			return c.refuse(at.Field(f.Name), "is stored as number %d, but is declared as number %d", stored.Fields[i].Number, f.Number)
		}
	}
	return nil
}

func (c *messageComparison) compareFields(n *Node, places []place, at Path) error {
	var unknown *Field
	for i := range n.Fields {
		f := &n.Fields[i]
		inner, err := c.storedAs(n, f, places, at.Field(f.Name))
		if err != nil {
			return err
		}
		if len(inner) == 0 {
			unknown = f
		}
		if err := c.compare(f.Node, inner, at.Field(f.Name)); err != nil {
			return err
		}
	}
	lacking := c.lacking(n, places)
	switch {
	case c.key && unknown != nil:
		return c.refuse(at.Field(unknown.Name), "is not in the stored key")
	case lacking == nil:
		return nil
	case c.key:
		return c.refuse(at.Field(lacking.Name), "is in the stored key, but is not declared")
	case unknown != nil:
		return fmt.Errorf("the message lacks the stored field %s and has the new field %s, which looks like a move; "+
			"if it is one, convert old values with codec.Upgrade; if not, add `reserved %d;`",
			at.Field(lacking.Name), at.Field(unknown.Name), lacking.Number)
	case c.use == rewriting:
		return fmt.Errorf("the message lacks the stored field %s, which a row could lose when it is written back; "+
			"keep it, or drop it on purpose with `reserved %d;`", at.Field(lacking.Name), lacking.Number)
	}
	return nil
}

// lacking returns a stored field that n neither has nor gives up, or nil.
func (c *messageComparison) lacking(n *Node, places []place) *Field {
	for _, p := range places {
		for _, f := range c.node(p).Fields {
			// A store's message must say so itself, since a row may have got the field back since.
			isDropped := n.reserves(f.Number) || c.use != rewriting && c.wasReserved(f.Number, places)
			if n.numbered(f.Number) == nil && (c.key || !isDropped) {
				return &f
			}
		}
	}
	return nil
}

func (c *messageComparison) wasReserved(number int32, places []place) bool {
	return slices.ContainsFunc(places, func(p place) bool { return c.node(p).reserves(number) })
}

// storedAs returns what is stored under the number of f, a field of n, or why f would misread that.
func (c *messageComparison) storedAs(n *Node, f *Field, places []place, at Path) (inner []place, _ error) {
	isStoredName := false
	for _, p := range places {
		message := c.node(p)
		stored := message.numbered(f.Number)
		if stored == nil {
			continue
		}
		if err := c.checkField(n, f, message, stored, at); err != nil {
			return nil, err
		}
		isStoredName = isStoredName || stored.Name == f.Name
		if next := (place{p.typ, stored.Node}); !slices.Contains(inner, next) {
			inner = append(inner, next)
		}
	}
	if isStoredName || len(inner) == 0 {
		return inner, nil
	}
	if c.wasReserved(f.Number, places) {
		return nil, c.refuse(at, "has the number %d, which was reserved after another field was stored under it", f.Number)
	}
	if !slices.ContainsFunc(places, func(p place) bool { return c.node(p).Name == n.Name }) {
		return nil, c.refuse(at, "of %s has the number of another field of the stored %s", n.Name, c.node(places[0]).Name)
	}
	return inner, nil
}

// checkField compares two fields of one number, leaving aside their types.
func (c *messageComparison) checkField(n *Node, f *Field, message *Node, stored *Field, at Path) error {
	switch {
	case f.Default != stored.Default:
		return c.refuse(at, "is stored with the default %q, but is declared with %q", stored.Default, f.Default)
	case f.Group != stored.Group, c.key && f.Packed != stored.Packed:
		return c.refuse(at, "is stored in another encoding than it is declared with")
	case c.key && f.Optional != stored.Optional, c.use == rewriting && stored.Optional && !f.Optional:
		return c.refuse(at, "tells unset from zero in only one of the stored and the declared message")
	}
	for _, other := range n.Fields {
		if f.Oneof == "" || other.Oneof != f.Oneof || other.Number == f.Number {
			continue
		}
		if beside := message.numbered(other.Number); beside != nil && (stored.Oneof == "" || beside.Oneof != stored.Oneof) {
			return c.refuse(at, "is in a oneof with %s, but a stored message may have both", other.Name)
		}
	}
	return nil
}
