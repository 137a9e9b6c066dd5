package codec

import (
	"reflect"
	"strings"
	"time"
	"unsafe"

	"github.com/streambed/streambed/internal/ground/msgwire"
)

const (
	// maxFlatLeaves and maxFlatDepth bound the types that have a flat plan.
	maxFlatLeaves = 256
	maxFlatDepth  = 16
	// maxSharedBytes is up to how much the strings of one value share an allocation. So it is
	// also the most that keeping one of them keeps of the others.
	maxSharedBytes = 256
)

// A flatPlan is a shortcut for a type that has nothing but bools, numbers, strings and times, in
// structs and arrays. All its values have the same headers and field names, so those are
// encoded once, and the leaves between them are reached by their offsets, without reflection.
//
// It writes what the type's [plan] does. It reads only input that has just those headers and
// names, and leaves all else to the plan, which alone has the rules for aliases, missing fields
// and errors. FuzzFlat holds the two together.
type flatPlan struct {
	leaves  []leaf
	end     string    // what follows the last leaf
	strings []uintptr // the offsets of those leaves
	key     bool
}

type leaf struct {
	before string // the headers and the name that come before it
	offset uintptr
	kind   reflect.Kind // Struct stands for a time
	size   uintptr
}

// flatPlan is given a type that has a plan. It returns nil unless that is flat.
func (p *planner) flatPlan(t reflect.Type) *flatPlan {
	f := &flatPlan{key: p.key}
	if p.noShortcuts || !f.add(t, 0, 0) {
		return nil
	}
	return f
}

// add appends the leaves of a t that lies at some offset, and reports whether it is flat.
func (f *flatPlan) add(t reflect.Type, offset uintptr, depth int) bool {
	switch kind := t.Kind(); {
	case len(f.leaves) == maxFlatLeaves, depth == maxFlatDepth:
		return false
	case t == timeType:
	case writesItself(t):
		return false
	case kind == reflect.Struct:
		return f.addFields(t, offset, depth)
	case kind == reflect.Array:
		return f.addElements(t, offset, depth)
	case kind == reflect.String:
		f.strings = append(f.strings, offset)
	case kind > reflect.Float64:
		return false
	}
	f.leaves = append(f.leaves, leaf{f.end, offset, t.Kind(), t.Size()})
	f.end = ""
	return true
}

func (f *flatPlan) addFields(t reflect.Type, offset uintptr, depth int) bool {
	members, err := msgpackLayout.members(t, root)
	if err != nil {
		return false
	}
	kind := msgwire.Map
	if f.key {
		kind = msgwire.Array
	}
	f.end += string(msgwire.AppendHeader(nil, kind, len(members.fields)))
	for _, field := range members.fields {
		if !f.key {
			f.end += string(msgwire.AppendString(nil, field.name))
		}
		if field.omitZero && !f.key || !f.add(field.typ, offset+offsetOf(t, field.index), depth+1) {
			return false
		}
	}
	return true
}

// offsetOf returns that of a field, which may be inside embedded structs.
func offsetOf(t reflect.Type, index []int) (offset uintptr) {
	for _, i := range index {
		offset += t.Field(i).Offset
		t = t.Field(i).Type
	}
	return offset
}

func (f *flatPlan) addElements(t reflect.Type, offset uintptr, depth int) bool {
	if t.Elem().Kind() == reflect.Uint8 || t.Len() > maxFlatLeaves {
		return false
	}
	f.end += string(msgwire.AppendHeader(nil, msgwire.Array, t.Len()))
	for i := range uintptr(t.Len()) {
		if !f.add(t.Elem(), offset+i*t.Elem().Size(), depth+1) {
			return false
		}
	}
	return true
}

// before returns a plan that tries f, and then the type's own. It serves inside a type that is not flat.
func (f *flatPlan) before(own plan) plan {
	return plan{
		write: func(w *writer, v reflect.Value) error {
			if w.depth+maxFlatDepth > msgwire.MaxDepth {
				return own.write(w, v)
			}
			w.buf = f.append(w.buf, v.Addr().UnsafePointer())
			return nil
		},
		read: func(r *reader, v reflect.Value) error {
			if size := f.read(r.Unread(), v.Addr().UnsafePointer()); size > 0 {
				r.Take(size)
				return nil
			}
			v.SetZero()
			return own.read(r, v)
		},
	}
}

func (f *flatPlan) append(dst []byte, value unsafe.Pointer) []byte {
	for i := range f.leaves {
		l := &f.leaves[i]
		dst = append(dst, l.before...)
		switch at := unsafe.Add(value, l.offset); l.kind {
		case reflect.Bool:
			dst = msgwire.AppendBool(dst, *(*bool)(at))
		case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
			dst = msgwire.AppendInt(dst, l.signed(l.load(at)))
		case reflect.Float32:
			dst = appendFloat(dst, l.kind, float64(*(*float32)(at)), f.key)
		case reflect.Float64:
			dst = appendFloat(dst, l.kind, *(*float64)(at), f.key)
		case reflect.String:
			dst = msgwire.AppendString(dst, *(*string)(at))
		case reflect.Struct:
			dst = appendTime(dst, *(*time.Time)(at))
		default:
			dst = msgwire.AppendUint(dst, l.load(at))
		}
	}
	return append(dst, f.end...)
}

// read fills a value from the start of src, which need not have been checked, and returns how many bytes
// that took. If it returns zero, the value may point into src, and the caller must clear it.
func (f *flatPlan) read(src []byte, value unsafe.Pointer) (size int) {
	rest := src
	for i := range f.leaves {
		l := &f.leaves[i]
		if !hasPrefix(rest, l.before) {
			return 0
		}
		rest = rest[len(l.before):]
		size := l.read(rest, unsafe.Add(value, l.offset))
		if size == 0 {
			return 0
		}
		rest = rest[size:]
	}
	if !hasPrefix(rest, f.end) {
		return 0
	}
	f.copyStrings(value)
	return len(src) - len(rest) + len(f.end)
}

func hasPrefix(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

// read leaves a string pointing into src.
func (l *leaf) read(src []byte, at unsafe.Pointer) (size int) {
	switch l.kind {
	case reflect.Bool:
		*(*bool)(at), size = msgwire.ReadBool(src)
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		n, large, size := msgwire.ReadInteger(src)
		l.store(at, uint64(n))
		return sizeIf(size, !large && l.signed(uint64(n)) == n)
	case reflect.Float32:
		f, size := msgwire.ReadFloat(src)
		*(*float32)(at) = float32(f)
		return sizeIf(size, float64(float32(f)) == f)
	case reflect.Float64:
		*(*float64)(at), size = msgwire.ReadFloat(src)
	case reflect.String:
		content, size := msgwire.ReadBytes(src)
		*(*string)(at) = unsafe.String(unsafe.SliceData(content), len(content))
		return size
	case reflect.Struct:
		id, content, size := msgwire.ReadExtension(src)
		t, err := msgwire.Timestamp(id, content)
		*(*time.Time)(at) = t
		return sizeIf(size, err == nil)
	default:
		n, large, size := msgwire.ReadInteger(src)
		l.store(at, uint64(n))
		return sizeIf(size, (large || n >= 0) && l.load(at) == uint64(n))
	}
	return size
}

func sizeIf(size int, fits bool) int {
	if !fits {
		return 0
	}
	return size
}

// copyStrings gives a value's strings memory of their own.
func (f *flatPlan) copyStrings(value unsafe.Pointer) {
	total := 0
	for _, offset := range f.strings {
		total += len(*(*string)(unsafe.Add(value, offset)))
	}
	var shared strings.Builder
	if total <= maxSharedBytes {
		shared.Grow(total)
	}
	for _, offset := range f.strings {
		s := (*string)(unsafe.Add(value, offset))
		if shared.Cap() == 0 || *s == "" {
			*s = strings.Clone(*s)
			continue
		}
		shared.WriteString(*s)
		*s = shared.String()[shared.Len()-len(*s):]
	}
}

// load returns the bits of an integer.
func (l *leaf) load(at unsafe.Pointer) uint64 {
	switch l.size {
	case 8:
		return *(*uint64)(at)
	case 4:
		return uint64(*(*uint32)(at))
	case 2:
		return uint64(*(*uint16)(at))
	}
	return uint64(*(*uint8)(at))
}

// store keeps as many of the bits as the integer has.
func (l *leaf) store(at unsafe.Pointer, bits uint64) {
	switch l.size {
	case 8:
		*(*uint64)(at) = bits
	case 4:
		*(*uint32)(at) = uint32(bits)
	case 2:
		*(*uint16)(at) = uint16(bits)
	default:
		*(*uint8)(at) = uint8(bits)
	}
}

// signed returns the value of a signed integer that has these bits.
func (l *leaf) signed(bits uint64) int64 {
	unused := (64 - 8*l.size) % 64
	return int64(bits) << unused >> unused
}
