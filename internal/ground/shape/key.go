package shape

import (
	"fmt"
	"slices"
)

// A keyComparison walks a declared key together with a stored one. Keys are compared as
// bytes, so the two must give equal keys the same bytes, and the same meaning.
type keyComparison struct {
	declared, stored Type
	json             bool
	use              access
	visited          map[[2]int]bool
}

func compareKeys(have version, t Type, use access) error {
	for _, stored := range have.Types {
		c := keyComparison{declared: t, stored: stored, json: have.Format == "json", use: use, visited: map[[2]int]bool{}}
		if err := c.compare(0, 0, ""); err != nil {
			return fmt.Errorf("%w; %s", err, keyWayOut)
		}
	}
	return nil
}

func (c *keyComparison) compare(declared, stored int, at Path) error {
	if c.visited[[2]int{declared, stored}] {
		return nil
	}
	c.visited[[2]int{declared, stored}] = true
	differs := func() error {
		return at.Errorf("is stored as %s, but is declared as %s", c.stored.describe(stored, 1), c.declared.describe(declared, 1))
	}
	d, s := &c.declared[declared], &c.stored[stored]
	switch {
	case d.Kind == Pointer:
		return c.compare(d.Elem, c.stored.target(stored), at)
	case s.Kind == Pointer && c.use == writing:
		return c.compare(declared, s.Elem, at) // A reader would take nil and zero for one key.
	case !c.alike(d, s), d.Kind == Struct && len(d.Fields) != len(s.Fields):
		return differs()
	case d.Kind == List:
		return c.compare(d.Elem, s.Elem, at.Element())
	case d.Kind == Struct:
		return c.compareFields(d, s, at)
	case d.Kind == Union:
		return c.compareCases(d, s, at)
	}
	return nil
}

// alike reports whether two nodes are written alike, leaving aside what they contain.
func (c *keyComparison) alike(d, s *Node) bool {
	if d.isInteger() && s.isInteger() {
		// An integer's bytes do not depend on its width, and one that does not fit is an error.
		return c.use != rewriting || holds(d, s)
	}
	return d.Kind == s.Kind && d.Bits == s.Bits && d.Len == s.Len
}

func (c *keyComparison) compareFields(d, s *Node, at Path) error {
	var renamed []namedPath
	for i, f := range d.Fields {
		stored := s.Fields[i]
		was := slices.IndexFunc(s.Fields, func(other Field) bool { return f.answersTo(other.Name) })
		switch {
		case was >= 0 && was != i:
			return at.Field(f.Name).Errorf("is stored at position %d, but is declared at position %d, where %s is stored",
				was+1, i+1, stored.Name)
		case c.json && f.Name != stored.Name:
			return at.Field(stored.Name).Errorf("is declared as %s, and a JSON key holds its fields' names", f.Name)
		case c.json && (f.Optional != stored.Optional || f.Quoted != stored.Quoted || f.Optional && c.pointerDiffers(f, stored)):
			return at.Field(f.Name).Errorf("is stored with other JSON options than it is declared with")
		}
		if err := c.compare(f.Node, stored.Node, at.Field(f.Name)); err != nil {
			return err
		}
		if was < 0 && !stored.answersTo(f.Name) {
			renamed = append(renamed, namedPath{stored.Name, at.Field(stored.Name)})
		}
	}
	if len(renamed) > 1 {
		return fmt.Errorf("the stored %s all have new names, so they may have changed places; "+
			"if they have not, give each its former name with a tag such as `streambed:\"alias:%s\"`", list(renamed), renamed[0].name)
	}
	return nil
}

// pointerDiffers reports whether just one of two fields is a pointer, whose zero is not left out.
func (c *keyComparison) pointerDiffers(declared, stored Field) bool {
	return (c.declared[declared.Node].Kind == Pointer) != (c.stored[stored.Node].Kind == Pointer)
}

func (c *keyComparison) compareCases(d, s *Node, at Path) error {
	hasNew := slices.ContainsFunc(d.Fields, func(f Field) bool { return s.fieldFor(f.Name, false) < 0 })
	for _, stored := range s.Fields {
		i := d.fieldFor(stored.Name, false)
		if i < 0 && !d.Fallback && (hasNew || c.use == rewriting) {
			return fmt.Errorf("the union lacks the stored case %q", stored.Name)
		}
		if i < 0 {
			continue
		}
		if err := c.compare(d.Fields[i].Node, stored.Node, at.Field(stored.Name)); err != nil {
			return err
		}
	}
	return nil
}
