// Package bench measures Streambed through its public API, with default options,
// on the disk that holds the temporary directory (set TMPDIR to choose another):
//
//	go test -bench . ./bench
//
// Records have 16-byte keys and 100-byte JSON values, and go to 8 partitions.
// MB/s counts those bytes, before compression. One operation is a whole run over
// a million records, or fewer for Send and under -short, so read the figures
// that are per record or per second.
//
// The yardstick is a plain file that is synced after each MiB. BenchmarkAppend
// writes one beside each run and reports its own speed as a multiple, x-file.
package bench
