package shape

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"
)

// A recoding looks into the types that read themselves, whose fields no shape tells. It
// decodes sampled records, encodes them again, and compares the names in the two.
type recoding struct {
	t        Type
	foldCase bool
	objects  map[Path]*objectChange
}

// An objectChange sums up how the objects at one path came back.
type objectChange struct {
	count  int
	stored map[string]int  // how many objects had each name
	lost   map[string]bool // names that had a value, and did not come back
	blank  map[string]bool // names that appeared, with no value
	filled bool            // a name appeared with a value, so the method converts
}

// checkOwnMethods reports a field that a type's own methods evidently lose.
func checkOwnMethods(t Type, v version, records []Record, use access) error {
	if !slices.ContainsFunc(t, Node.readsItself) {
		return nil
	}
	r := recoding{t: t, foldCase: v.Format == "json", objects: map[Path]*objectChange{}}
	for _, record := range records {
		if again, _ := v.decoder.Recode(record.Bytes); again != nil {
			r.find(0, v.decoder.DecodeUntyped(record.Bytes), v.decoder.DecodeUntyped(again), "")
		}
	}
	for _, at := range slices.Sorted(maps.Keys(r.objects)) {
		if err := r.objects[at].check(at, use); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) readsItself() bool { return n.Kind == Custom || n.ReadsItself }

// find follows the type to the nodes that read themselves.
func (r *recoding) find(node int, stored, again any, at Path) {
	n := &r.t[r.t.target(node)]
	if n.readsItself() {
		r.compare(n, stored, again, at)
		return
	}
	if n.Kind == List {
		eachPair(stored, again, func(stored, again any) { r.find(n.Elem, stored, again, at.Element()) })
	}
	before, _ := stored.(map[string]any)
	after, _ := again.(map[string]any)
	for name, value := range before {
		if n.Kind == Map {
			r.find(n.Elem, value, after[name], at.Element())
		} else if i := n.fieldFor(name, r.foldCase); i >= 0 {
			f := n.Fields[i]
			r.find(f.Node, value, after[f.Name], at.Field(f.Name))
		}
	}
}

func (r *recoding) compare(n *Node, stored, again any, at Path) {
	eachPair(stored, again, func(stored, again any) { r.compare(n, stored, again, at.Element()) })
	before, wasObject := stored.(map[string]any)
	after, isObject := again.(map[string]any)
	if !wasObject || !isObject {
		return
	}
	change := r.objects[at]
	if change == nil {
		change = &objectChange{stored: map[string]int{}, lost: map[string]bool{}, blank: map[string]bool{}}
		r.objects[at] = change
	}
	change.count++
	for name, value := range before {
		change.stored[name]++
		if kept, ok := after[name]; ok {
			r.compare(n, value, kept, at.Field(name))
		} else if !isBlank(value) && !slices.Contains(n.Dropped, name) {
			change.lost[name] = true
		}
	}
	for name, value := range after {
		if _, was := before[name]; !was {
			change.blank[name] = true
			change.filled = change.filled || !isBlank(value)
		}
	}
}

func (c *objectChange) check(at Path, use access) error {
	if c.filled {
		return nil
	}
	for _, lost := range slices.Sorted(maps.Keys(c.lost)) {
		for _, blank := range slices.Sorted(maps.Keys(c.blank)) {
			if c.stored[blank] == 0 {
				return fmt.Errorf("the type's own methods skip the stored field %s and leave the new field %s empty, which looks like a rename; "+
					"if it is one, make them read the former name; if not, add the field %s", at.Field(lost), at.Field(blank), dropTag(lost))
			}
		}
		if use == rewriting && c.stored[lost] == c.count {
			return fmt.Errorf("the type's own methods skip the stored field %s, which each row would lose when it is written back; "+
				"keep it, or drop it on purpose by adding the field %s", at.Field(lost), dropTag(lost))
		}
	}
	return nil
}

// eachPair visits the elements of two arrays of one length, and does nothing with other values.
func eachPair(a, b any, visit func(a, b any)) {
	left, _ := a.([]any)
	right, _ := b.([]any)
	if len(left) == len(right) {
		for i := range left {
			visit(left[i], right[i])
		}
	}
}

// isBlank reports whether an untyped value is what some type's zero gives.
func isBlank(value any) bool {
	switch value := value.(type) {
	case nil:
		return true
	case []any:
		return len(value) == 0
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(value)), func(entry any) bool { return !isBlank(entry) })
	case string:
		return value == "" || value == time.Time{}.Format(time.RFC3339)
	}
	return reflect.ValueOf(value).IsZero()
}
