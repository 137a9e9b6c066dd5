// Package codec turns keys and values into bytes and back.
//
// Most programs never name a codec: a topic or a store without one uses the
// default for its type, the first of these that fits.
//
//	strings, byte slices    as they are
//	numbers, bool           big-endian at a fixed width, as Kafka writes them
//	time.Time               a msgpack timestamp
//	marshals itself         by its own msgpack, binary, text or JSON methods
//	everything else         msgpack
//
// Choose [JSON] when other programs read the records, and [Union] when one topic
// carries several types of event. Package codec/protobuf stores Protobuf messages.
// Anything with the three methods of [Codec] works too.
//
// # Values come back whole
//
// Encoders commonly skip what they cannot handle, and a log would keep that loss
// for good. So a type with an unexported field, an interface, a channel or two
// fields of one name is refused before anything is written, by an error that
// names the field. Tag a field `json:"-"` to leave it out on purpose.
//
// Constructors return no error, so that they fit in a package-level declaration.
// The refusal is reported by [ForKey] and [ForValue], which Streambed calls when
// a topic or store is first used, and by the codec's own Append and Decode.
//
// # Types that change
//
// A topic or a store records the structure of its types, and refuses a program that
// would misread them. Adding a field and widening a number in a struct are free. For
// other changes, say what you mean:
//
//	type Order struct {
//		Amount int64    `streambed:"alias:Cents"` // was stored as Cents
//		_      struct{} `streambed:"drop:Fax"`    // is given up
//	}
//
// [Upgrade] converts old values by a function, and [Fallback] lets a union keep the
// cases that it does not know.
//
// # Equal keys give equal bytes
//
// Partitioning, compaction and joins compare keys as bytes. The codec that
// [ForKey] returns therefore ignores a time's zone and monotonic reading, the
// sign of a zero, and whether an empty slice is nil. It refuses maps and
// interfaces. A type that marshals itself must keep this promise itself.
//
// # Damaged input
//
// Decode returns an error for bytes that are truncated, followed by others or
// nested too deeply, and for those that the type cannot hold exactly. It does not
// panic, even if a type's own method does.
package codec
