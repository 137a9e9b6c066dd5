package shape

import (
	"fmt"
	"slices"
)

// A place is a node of one of the stored types.
type place struct {
	typ, node int
}

// A comparison walks a declared type together with all the stored ones.
type comparison struct {
	declared Type
	stored   []Type // those of writers, and then the sampled ones
	written  int    // how many of stored are writers'
	json     bool
	use      access

	visited map[string]bool
	// needsSample is set if the declared type has structure where no writer described any.
	needsSample bool
	// lacking and unknown are the fields that only the stored, or only the declared type has.
	lacking, unknown []namedPath
}

type namedPath struct {
	name string
	path Path
}

// compareValues reports why t does not fit the values that have describes, and whether a
// sample could tell more.
func compareValues(have version, t Type, use access) (needsSample bool, _ error) {
	c := comparison{
		declared: t, stored: slices.Concat(have.Types, have.Sampled), written: len(have.Types),
		json: have.Format == "json", use: use, visited: map[string]bool{},
	}
	roots := make([]place, len(c.stored))
	for i := range roots {
		roots[i].typ = i
	}
	err := c.compare(0, roots, "")
	if err == nil {
		err = c.checkMoves()
	}
	return c.needsSample || c.written == 0, err
}

func (c *comparison) node(p place) *Node { return &c.stored[p.typ][p.node] }

func (c *comparison) isSampled(p place) bool { return p.typ >= c.written }

// compare checks a declared node against all that is stored at its path. A pointer is
// compared as what it points to, since nil reads as a missing field does. Only a store
// must keep it a pointer.
func (c *comparison) compare(node int, stored []place, at Path) error {
	isPointer := c.declared[node].Kind == Pointer
	node = c.declared.target(node)
	var places []place
	for _, p := range stored {
		losesNil := c.node(p).Kind == Pointer && !c.isSampled(p) && !isPointer && c.declared[node].Kind != Any
		if losesNil && c.use == rewriting && at != "" {
			return at.Errorf("is stored as a pointer, so a row's nil would be written back as zero; %s", valueWayOut)
		}
		p.node = c.stored[p.typ].target(p.node)
		if !slices.Contains(places, p) {
			places = append(places, p)
		}
	}
	visit := fmt.Sprint(node, places)
	if len(places) == 0 || c.visited[visit] {
		return nil
	}
	c.visited[visit] = true

	n := &c.declared[node]
	for _, p := range places {
		// Samples are left out: decoding a value of another kind gives an error, not a wrong value.
		if !c.isSampled(p) && !c.fits(n, c.node(p)) {
			return at.Errorf("is stored as %s, but is declared as %s; %s",
				c.stored[p.typ].describe(p.node, 1), c.declared.describe(node, 1), valueWayOut)
		}
	}
	if n.Kind == Struct || n.Kind == List || n.Kind == Map || n.Kind == Union {
		described := slices.ContainsFunc(places, func(p place) bool {
			kind := c.node(p).Kind
			return !c.isSampled(p) && (kind == n.Kind || kind == Struct)
		})
		c.needsSample = c.needsSample || !described
	}
	c.needsSample = c.needsSample || n.Kind == Custom
	switch n.Kind {
	case List, Map:
		return c.compareElements(n, places, at)
	case Struct:
		return c.compareFields(n, places, at)
	case Union:
		return c.compareCases(n, places, at)
	}
	return nil
}

// fits reports whether two nodes go together, leaving aside what they contain.
func (c *comparison) fits(declared, stored *Node) bool {
	switch {
	case declared.Kind == Any, stored.Kind == Any:
		return true
	case declared.Kind == Custom, stored.Kind == Custom:
		// What a type's own methods write may be anything, so only such a type writes beside it.
		return c.use == reading || declared.Kind == stored.Kind
	case declared.ReadsItself && declared.Kind != Struct && c.use == reading:
		return true
	case declared.isInteger() && stored.isInteger() && c.use != rewriting:
		// Other programs go on when one widens a field. A value that does not fit is an error.
		return true
	case declared.Kind == Struct && stored.Kind == Map && c.use == rewriting:
		return false // A row would lose the entries that are no field.
	case declared.Kind == Map && stored.Kind == Union:
		return c.use == reading
	}
	// A writer may be the narrower one, since the stored type reads what it writes.
	return c.reads(declared, stored) || c.use == writing && declared.Kind != Union && c.reads(stored, declared)
}

// reads reports whether a reader gives the right value for what a writer stored, or, where
// that depends on the value, an error.
func (c *comparison) reads(reader, writer *Node) bool {
	either := func(a, b Kind) bool {
		return reader.Kind == a && writer.Kind == b || reader.Kind == b && writer.Kind == a
	}
	switch {
	case reader.isNumber() && writer.isNumber():
		return holds(reader, writer)
	case reader.Kind == writer.Kind:
		return reader.Len == writer.Len || reader.Len == 0 || writer.Len == 0
	case either(Struct, Map), either(String, Text):
		return true
	case c.json:
		return either(String, Time)
	}
	return either(String, Bytes) || either(Bytes, Binary)
}

// holds reports whether one kind of number is a widening of another. A float64 counts as
// wider than any integer: the few that it cannot hold are an error when they are decoded.
func holds(wide, narrow *Node) bool {
	switch {
	case wide.Kind == narrow.Kind:
		return wide.Bits >= narrow.Bits
	case wide.Kind == Float:
		return wide.Bits == 64 || narrow.Bits <= 16
	}
	return wide.Kind == Int && narrow.Kind == Uint && wide.Bits > narrow.Bits
}

func (c *comparison) compareElements(n *Node, places []place, at Path) error {
	var keys, elements []place
	for _, p := range places {
		switch stored := c.node(p); {
		case stored.Kind == n.Kind:
			keys = append(keys, place{p.typ, stored.Key})
			elements = append(elements, place{p.typ, stored.Elem})
		case n.Kind == Map:
			for _, f := range stored.Fields {
				elements = append(elements, place{p.typ, f.Node})
			}
		}
	}
	if n.Kind == Map {
		if err := c.compare(n.Key, keys, at+"[key]"); err != nil {
			return err
		}
	}
	return c.compare(n.Elem, elements, at.Element())
}

// compareCases lets a reader or a writer know only some of the cases, since decoding
// another is an error.
func (c *comparison) compareCases(n *Node, places []place, at Path) error {
	bodies := make([][]place, len(n.Fields))
	var lacking, unknown string
	for _, p := range places {
		if c.node(p).Kind != Union {
			continue
		}
		for _, stored := range c.node(p).Fields {
			if i := n.fieldFor(stored.Name, false); i >= 0 {
				bodies[i] = append(bodies[i], place{p.typ, stored.Node})
			} else if !n.Fallback {
				lacking = stored.Name
			}
		}
	}
	for i, f := range n.Fields {
		if len(bodies[i]) == 0 {
			unknown = f.Name
		}
		// No field moves from one case to another.
		c.lacking = nil
		c.unknown = nil
		if err := c.compare(f.Node, bodies[i], at.Field(f.Name)); err != nil {
			return err
		}
		if err := c.checkMoves(); err != nil {
			return err
		}
	}
	const wayOut = "declare it with codec.CaseOf, or keep unknown cases with codec.Fallback"
	switch {
	case lacking != "" && unknown != "":
		return fmt.Errorf("the union lacks the stored case %q and has the new case %q, but a tag cannot be renamed; %s", lacking, unknown, wayOut)
	case lacking != "" && c.use == rewriting:
		return fmt.Errorf("the union lacks the stored case %q; %s", lacking, wayOut)
	}
	return nil
}
