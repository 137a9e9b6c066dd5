package codec

import (
	"errors"
	"fmt"
	"reflect"
	"time"
)

// These are the losses that depend on a value, and which the formats refuse alike.

var errPointerToNil = errors.New("a pointer to a nil value would come back as a nil pointer; make the pointer nil, or the value not nil")

func mergedKeys(t reflect.Type) error {
	return fmt.Errorf("two keys of a map are stored alike, so one entry would be lost; give each %v one form, such as a time in UTC", t)
}

func repeatedKey(key any) error {
	return fmt.Errorf("a map has the key %.40q twice, so one entry would be lost; read the record as bytes", fmt.Sprint(key))
}

func repeatedField(name string) error {
	return fmt.Errorf("it comes twice, the second time as %.40q, so one value would be lost; declare or drop each name by itself", name)
}

func inexact(number any, t reflect.Type) error {
	return fmt.Errorf("a %v cannot hold %.40s exactly; use a wider type", t, fmt.Sprint(number))
}

// checkTimeAsText refuses a time whose zone is not whole minutes from UTC, as most were
// before 1900. RFC 3339 would cut the seconds off, and so move the instant.
func checkTimeAsText(v reflect.Value) error {
	t, _ := reflect.TypeAssert[time.Time](v)
	if _, offset := t.Zone(); offset%60 != 0 {
		return fmt.Errorf("the zone of %v is not whole minutes from UTC, so its text would be another instant; store it in UTC", t)
	}
	return nil
}

// A fieldSet holds the indexes of the fields that have been read. Few structs make it allocate.
type fieldSet struct {
	first uint64
	rest  []uint64
}

// add reports whether i is new to the set.
func (s *fieldSet) add(i int) bool {
	word := &s.first
	if i >= 64 {
		for len(s.rest) < i/64 {
			s.rest = append(s.rest, 0)
		}
		word = &s.rest[i/64-1]
	}
	bit := uint64(1) << (i % 64)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}
