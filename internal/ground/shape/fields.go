package shape

import (
	"fmt"
	"slices"
)

// A storedField is a field of one of the stored types.
type storedField struct {
	Field
	in place // its struct
}

// compareFields checks a declared struct against all that is stored at its path.
func (c *comparison) compareFields(n *Node, places []place, at Path) error {
	var stored []storedField
	inner := make([][]place, len(n.Fields)) // by declared field
	for _, p := range places {
		switch node := c.node(p); node.Kind {
		case Struct:
			for _, f := range node.Fields {
				stored = append(stored, storedField{f, p})
			}
		case Map:
			for i := range inner {
				inner[i] = append(inner[i], place{p.typ, node.Elem})
			}
		}
	}
	if err := c.checkAliases(n, stored, at); err != nil {
		return err
	}
	if err := c.checkNames(n, places, stored, at); err != nil {
		return err
	}
	for _, f := range stored {
		i := n.fieldFor(f.Name, c.json)
		if i < 0 {
			continue
		}
		if f.Quoted != n.Fields[i].Quoted && !c.isSampled(f.in) {
			return at.Field(f.Name).Errorf("has JSON's option \"string\" in only one of the stored and the declared type; %s",
				valueWayOut)
		}
		inner[i] = append(inner[i], place{f.in.typ, f.Node})
	}
	for i, f := range n.Fields {
		if err := c.compare(f.Node, inner[i], at.Field(f.Name)); err != nil {
			return err
		}
	}
	return nil
}

// checkAliases requires that each field is read under all the names that it was stored
// under, and that no field stands for two which one writer kept apart.
func (c *comparison) checkAliases(n *Node, stored []storedField, at Path) error {
	type reading struct {
		from place
		into int
	}
	taken := map[reading]string{}
	for _, f := range stored {
		into := n.fieldFor(f.Name, c.json)
		if other, twice := taken[reading{f.in, into}]; twice && into >= 0 && !c.isSampled(f.in) {
			return fmt.Errorf("the stored fields %s and %s would both be read into %s; declare both, or drop one with %s",
				at.Field(other), at.Field(f.Name), at.Field(n.Fields[into].Name), dropTag(other))
		}
		taken[reading{f.in, into}] = f.Name

		for _, former := range f.Aliases {
			formerInto := n.fieldFor(former, c.json)
			wasStored := slices.ContainsFunc(stored, func(s storedField) bool { return s.Name == former })
			// A writer from before the rename does no harm: readers know the former name.
			isOldWriter := c.use == writing && into < 0
			if formerInto == into || isOldWriter || formerInto < 0 && (!wasStored || c.use == writing) {
				continue
			}
			name := f.Name
			if into >= 0 {
				name = n.Fields[into].Name
			}
			return at.Field(former).Errorf("was renamed to %s, so the records under one of the names would read as zero; "+
				"read both into one field %s, with the tag %s", f.Name, name, c.aliasTag(name, former))
		}
	}
	return nil
}

// checkNames looks at the fields that only the stored or only the declared struct has.
func (c *comparison) checkNames(n *Node, places []place, stored []storedField, at Path) error {
	if len(stored) == 0 {
		return nil
	}
	known := make([]bool, len(n.Fields))
	covered := map[string]bool{} // the stored names that are read, or given up on purpose
	for _, f := range stored {
		names := append([]string{f.Name}, f.Aliases...)
		for _, name := range names {
			i := n.fieldFor(name, c.json)
			if i >= 0 {
				known[i] = true
			}
			if i >= 0 || slices.Contains(n.Dropped, name) {
				for _, same := range names {
					covered[same] = true
				}
			}
		}
	}
	// A store's type must say so itself, since a row may have got the field back since.
	if c.use != rewriting {
		for _, p := range places {
			for _, name := range c.node(p).Dropped {
				covered[name] = true
			}
		}
	}

	var lacking, unknown []namedPath
	for _, f := range stored {
		if !covered[f.Name] {
			covered[f.Name] = true
			lacking = append(lacking, namedPath{f.Name, at.Field(f.Name)})
		}
	}
	for i, f := range n.Fields {
		if !known[i] {
			unknown = append(unknown, namedPath{f.Name, at.Field(f.Name)})
		}
	}
	c.lacking = append(c.lacking, lacking...)
	c.unknown = append(c.unknown, unknown...)
	switch {
	case len(lacking) > 0 && len(unknown) > 0:
		return &renameError{fmt.Sprintf("the type lacks the stored %s and has the new %s, which looks like a rename; "+
			"if it is one, give the former name with a tag such as %s; if not, add the field %s",
			list(lacking), list(unknown), c.aliasTag(unknown[0].name, lacking[0].name), dropTag(names(lacking)...))}
	case len(lacking) > 0 && c.use == rewriting:
		return fmt.Errorf("the type lacks the stored %s, which each row would lose when it is written back; "+
			"keep it, or drop it on purpose by adding the field %s", list(lacking), dropTag(names(lacking)...))
	}
	return nil
}

// checkMoves looks for a field that has left one struct and appeared in another.
func (c *comparison) checkMoves() error {
	for _, from := range c.lacking {
		for _, to := range c.unknown {
			if from.name == to.name {
				return &renameError{fmt.Sprintf("the type lacks the stored field %s and has the new field %s, which looks like a move; "+
					"if it is one, convert old values with codec.Upgrade; if not, add the field %s where it was",
					from.path, to.path, dropTag(from.name))}
			}
		}
	}
	return nil
}

// A renameError says that a type lacks a stored field, and has one that was never stored.
type renameError struct{ text string }

func (e *renameError) Error() string { return e.text }

func (c *comparison) aliasTag(name, former string) string {
	if c.json {
		return fmt.Sprintf("`streambed:\"alias:%s\"`", former)
	}
	return fmt.Sprintf("`msgpack:\"%s,alias:%s\"`", name, former)
}

func dropTag(names ...string) string {
	options := "drop:" + names[0]
	for _, name := range names[1:] {
		options += ",drop:" + name
	}
	return fmt.Sprintf("_ struct{} `streambed:%q`", options)
}

func names(fields []namedPath) []string {
	all := make([]string, len(fields))
	for i, f := range fields {
		all[i] = f.name
	}
	return all
}

// list names fields in a sentence.
func list(fields []namedPath) string {
	if len(fields) == 1 {
		return "field " + string(fields[0].path)
	}
	text := "fields " + string(fields[0].path)
	for _, f := range fields[1:] {
		text += ", " + string(f.path)
	}
	return text
}
