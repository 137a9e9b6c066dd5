package compat_test

import (
	"fmt"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// list returns a line for each thing that a user of the packages can rely on. What
// cannot break a user, such as a parameter's name or a field's place, is left out.
func list(packages ...*types.Package) []string {
	l := lister{public: packages, rootNames: rootNames(packages)}
	for _, l.pkg = range packages {
		for _, name := range l.pkg.Scope().Names() {
			if object := l.pkg.Scope().Lookup(name); object.Exported() {
				l.object(object)
			}
		}
	}
	slices.Sort(l.lines)
	return l.lines
}

// rootNames returns the root's name for each type that it has from another package, by that
// type's full name. The listing uses the root's name, so a type can move behind an alias
// without a change to its lines.
func rootNames(packages []*types.Package) map[string]string {
	names := map[string]string{}
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			if target, ok := reexported(p.Scope().Lookup(name)); ok {
				names[target.Pkg().Path()+"."+target.Name()] = name
			}
		}
	}
	return names
}

// reexported returns the type in another of the project's packages for which o is the root's alias.
func reexported(o types.Object) (*types.TypeName, bool) {
	alias, isType := o.(*types.TypeName)
	named, isNamed := types.Unalias(o.Type()).(*types.Named)
	if !isType || !isNamed || !alias.Exported() || alias.Pkg().Path() != modulePath || named.TypeArgs().Len() > 0 {
		return nil, false
	}
	target := named.Obj()
	return target, target.Pkg() != nil && strings.HasPrefix(target.Pkg().Path(), modulePath+"/")
}

type lister struct {
	public    []*types.Package
	rootNames map[string]string
	pkg       *types.Package // the one being listed
	lines     []string
}

func (l *lister) add(name, description string) {
	l.lines = append(l.lines, fmt.Sprintf("%s.%s %s", l.path(l.pkg.Path()), name, description))
}

func (l *lister) object(object types.Object) {
	switch o := object.(type) {
	case *types.Const:
		l.add(o.Name(), fmt.Sprintf("const %s = %s", l.text(o.Type()), o.Val().ExactString()))
	case *types.Var:
		l.add(o.Name(), "var "+l.text(o.Type()))
	case *types.Func:
		l.add(o.Name(), "func"+l.typeParams(o.Type())+l.signature(o.Signature()))
	case *types.TypeName:
		l.typeName(o)
	}
}

func (l *lister) typeName(o *types.TypeName) {
	head := "type" + l.typeParams(o.Type())
	t := types.Unalias(o.Type())
	named, isNamed := t.(*types.Named)
	target, isReexported := reexported(o)
	switch {
	case !o.IsAlias():
	case isNamed && l.hidden(named.Obj()):
		// The alias is the only name that users have for the type, so it lists the members.
	case isReexported:
		l.add(o.Name(), "is the same type as "+l.path(target.Pkg().Path())+"."+target.Name())
	default:
		l.add(o.Name(), head+" = "+l.text(t))
		return
	}
	l.add(o.Name(), head+" "+l.kind(t))
	if types.Comparable(t) && !types.IsInterface(t) && !isHandle(t) {
		l.add(o.Name(), "is comparable")
	}
	l.fields(o.Name(), t)
	byValue := types.NewMethodSet(t)
	for method := range byValue.Methods() {
		if method.Obj().Exported() {
			l.add(o.Name()+"."+method.Obj().Name(), "method"+l.signature(method.Type().(*types.Signature)))
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if name := method.Obj().Name(); method.Obj().Exported() && byValue.Lookup(nil, name) == nil {
			l.add(o.Name()+"."+name, "pointer method"+l.signature(method.Type().(*types.Signature)))
		}
	}
}

// isHandle reports whether t is opaque and used by pointer, so that nobody compares its values.
func isHandle(t types.Type) bool {
	return len(fieldNames(t, map[types.Type]bool{})) == 0 && types.NewMethodSet(types.NewPointer(t)).Len() > types.NewMethodSet(t).Len()
}

func (l *lister) hidden(o *types.TypeName) bool {
	return o.Pkg() != nil && strings.HasPrefix(o.Pkg().Path(), modulePath) && (!o.Exported() || !slices.Contains(l.public, o.Pkg()))
}

// kind names all the methods of an interface that users can implement, so that one
// more is a change to the line rather than an addition.
func (l *lister) kind(t types.Type) string {
	switch u := t.Underlying().(type) {
	case *types.Struct:
		return "struct"
	case *types.Interface:
		if !u.IsMethodSet() {
			return l.text(u)
		}
		var names []string
		for method := range u.Methods() {
			if !method.Exported() {
				return "sealed interface"
			}
			names = append(names, method.Name())
		}
		return "interface of " + strings.Join(names, ", ")
	}
	return l.text(t.Underlying())
}

// fields includes those that embedded structs promote.
func (l *lister) fields(owner string, t types.Type) {
	for _, name := range fieldNames(t, map[types.Type]bool{}) {
		object, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
		if field, ok := object.(*types.Var); ok && field.Embedded() {
			l.add(owner+"."+name, "embedded "+l.text(field.Type()))
		} else if ok {
			l.add(owner+"."+name, "field "+l.text(field.Type()))
		}
	}
}

func fieldNames(t types.Type, seen map[types.Type]bool) (names []string) {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	s, ok := t.Underlying().(*types.Struct)
	if !ok || seen[t] {
		return nil
	}
	seen[t] = true
	for field := range s.Fields() {
		if field.Exported() {
			names = append(names, field.Name())
		}
		if field.Embedded() {
			names = append(names, fieldNames(field.Type(), seen)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (l *lister) typeParams(t types.Type) string {
	generic, ok := t.(interface{ TypeParams() *types.TypeParamList })
	if !ok || generic.TypeParams().Len() == 0 {
		return ""
	}
	var params []string
	for p := range generic.TypeParams().TypeParams() {
		params = append(params, p.Obj().Name()+" "+l.text(p.Constraint()))
	}
	return "[" + strings.Join(params, ", ") + "]"
}

func (l *lister) signature(s *types.Signature) string { return strings.TrimPrefix(l.text(s), "func") }

var qualifiedName = regexp.MustCompile(`([\w./-]+)\.(\w+)`)

// text spells a type as the package being listed would.
func (l *lister) text(t types.Type) string {
	// The space keeps the dots of a variadic parameter apart from the path.
	full := strings.ReplaceAll(types.TypeString(unnamed(t), nil), "...", "... ")
	short := qualifiedName.ReplaceAllStringFunc(full, func(qualified string) string {
		dot := strings.LastIndex(qualified, ".")
		pkg, name := qualified[:dot], qualified[dot+1:]
		if rootName, ok := l.rootNames[qualified]; ok && pkg != l.pkg.Path() {
			pkg = modulePath
			name = rootName
		}
		if pkg == l.pkg.Path() {
			return name
		}
		return l.path(pkg) + "." + name
	})
	return strings.ReplaceAll(short, "... ", "...")
}

// path shortens the import path of one of the project's packages.
func (l *lister) path(importPath string) string {
	if importPath == modulePath {
		return "streambed"
	}
	return strings.TrimPrefix(importPath, modulePath+"/")
}

// unnamed returns t without the names of parameters and results.
func unnamed(t types.Type) types.Type {
	tuple := func(of *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range of.Variables() {
			vars = append(vars, types.NewParam(0, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	switch t := t.(type) {
	case *types.Signature:
		return types.NewSignatureType(nil, nil, nil, tuple(t.Params()), tuple(t.Results()), t.Variadic())
	case *types.Slice:
		return types.NewSlice(unnamed(t.Elem()))
	}
	return t
}
