package batch

// MaxHeaders bounds the headers of one record. Decoding enforces it; writers
// must keep to it. A header can take two bytes in a batch and forty in memory,
// so [MaxBytes] alone would let a small compressed batch claim over a gigabyte.
const MaxHeaders = 1 << 20

// The smallest encodings, in which every field is one byte.
const (
	minRecordBytes = 7
	minHeaderBytes = 2
)
